//! One parameter: `name: direction role[length]`, where only the name and the role are required.
//!
//! Names are the standard's, which Fortran programs use as keywords. Each variant below gives its
//! spelling in the table.

/// A parameter of a function or callback.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    /// Its name in the standard.
    pub name: &'static str,
    /// Whether the callee reads or writes it.
    pub direction: Direction,
    /// What it, or each of its elements, means.
    pub role: Role,
    /// The length of an array, or the room in a string that the callee writes.
    pub length: Option<Length>,
    /// `{` before it: it and those up to `}` reach the Rust function as one tuple.
    pub opens_tuple: bool,
    /// `}` after it.
    pub closes_tuple: bool,
}

/// Which way a parameter's data goes (MPI 4.1, section 2.3).
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    /// No word: it is only read.
    In,
    /// `nonconst`: it is only read, though its C declaration has no `const`.
    InNonConst,
    /// `ref`: it is only read, though C passes its address.
    InByReference,
    /// `out`: it is only written. A handle is set to null if the call fails.
    Out,
    /// `inout`: it is read and written.
    InOut,
}

/// What a parameter means, as far as languages and binary interfaces treat it differently.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// One of [`HANDLES`].
    Handle(&'static str),
    /// `f_handle`: a handle as Fortran has it.
    FortranHandle,
    /// `buffer`: a choice buffer, or a sentinel such as `MPI_IN_PLACE`.
    Buffer,
    /// `pointer`: the address of memory, which C declares as `void *` where it is an output.
    Pointer,
    /// `attribute`: an attribute's value, declared like a pointer.
    Attribute,
    /// `state`: a value that is only passed back to callbacks.
    State,
    /// `int`, `large`, `aint` or `offset`; or `count`, `displacement` or `bytes`, which are wider
    /// in the function's large-count form.
    Integer(Width),
    /// `rank`, or a special one such as `MPI_PROC_NULL`.
    Rank,
    /// `tag`, or `MPI_ANY_TAG`.
    Tag,
    /// `index` into an array: from 0 in C, and from 1 in Fortran.
    Index,
    /// `logical`.
    Logical,
    /// `keyval`: an attribute's key.
    Keyval,
    /// `error`: an error code or class.
    Error,
    /// `weight` of an edge. The array may be `MPI_UNWEIGHTED` or `MPI_WEIGHTS_EMPTY`.
    Weight,
    /// `range`: a first rank, a last rank and a stride.
    Range,
    /// `double`.
    Double,
    /// `string`. An input with a length is an array of strings.
    String,
    /// `argv`: a list of strings that ends with a null pointer.
    Argv,
    /// `status`, or where it is an output `MPI_STATUS_IGNORE`.
    Status,
    /// `f_status`: a status as an array of Fortran integers.
    FortranStatus,
    /// `f08_status`: a status of the module `mpi_f08`.
    Fortran08Status,
    /// The name of a callback in the table.
    Callback {
        /// Without `MPI_`.
        name: &'static str,
        /// Whether it is the callback's large-count form.
        is_large: bool,
    },
    /// One of [`TOOL_HANDLES`].
    ToolHandle(&'static str),
    /// `T_cb_safety` or `T_source_order`.
    ToolEnum(&'static str),
}

/// The type of an integer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Width {
    /// `int`.
    Int,
    /// `MPI_Aint`.
    Aint,
    /// `MPI_Count`.
    Count,
    /// `MPI_Offset`.
    Offset,
}

/// How many elements an array has. Each variant names a parameter, but for `Constant`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Length {
    /// `MPI_MAX_OBJECT_NAME` or the like.
    Constant(&'static str),
    /// `count`: that parameter's value.
    Value(&'static str),
    /// `sum(array)`.
    Sum(&'static str),
    /// `last(array)`: its last element.
    Last(&'static str),
    /// `size(comm)`: the size of the local group.
    Size(&'static str),
    /// `peers(comm)`: the size of the remote group, or of the only one.
    Peers(&'static str),
    /// `sources(comm)`: the number of incoming neighbours.
    Sources(&'static str),
    /// `destinations(comm)`: the number of outgoing neighbours.
    Destinations(&'static str),
    /// `dimensions(comm)`: those of its Cartesian topology.
    Dimensions(&'static str),
}

/// The kinds of handle, without `MPI_`.
pub const HANDLES: [&str; 11] = [
    "Comm",
    "Datatype",
    "Errhandler",
    "File",
    "Group",
    "Info",
    "Message",
    "Op",
    "Request",
    "Session",
    "Win",
];

/// The kinds of handle of the tool interface, which only C has.
pub const TOOL_HANDLES: [&str; 6] = [
    "T_enum",
    "T_cvar_handle",
    "T_pvar_handle",
    "T_pvar_session",
    "T_event_instance",
    "T_event_registration",
];

/// What decides the roles of one form of a function.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub is_large: bool,
    /// Each callback so far, and whether it has a large-count form.
    pub callbacks: &'a [(&'static str, bool)],
}

impl Parameter {
    pub(crate) fn parse(text: &'static str, context: Context) -> Self {
        let Some((name, rest)) = text.trim_matches(['{', '}']).split_once(": ") else {
            panic!("`{text}` is not of the form `name: role`")
        };
        let (direction, rest) = match rest.split_once(' ') {
            None => (Direction::In, rest),
            Some(("nonconst", rest)) => (Direction::InNonConst, rest),
            Some(("ref", rest)) => (Direction::InByReference, rest),
            Some(("out", rest)) => (Direction::Out, rest),
            Some(("inout", rest)) => (Direction::InOut, rest),
            Some((other, _)) => panic!("`{other}` is not a direction, in `{text}`"),
        };
        let (role, length) = match rest.strip_suffix(']').and_then(|it| it.split_once('[')) {
            Some((role, length)) => (role, Some(Length::parse(length))),
            None => (rest, None),
        };
        Self {
            name,
            direction,
            role: Role::parse(role, context),
            length,
            opens_tuple: text.starts_with('{'),
            closes_tuple: text.ends_with('}'),
        }
    }

    /// Whether the callee may write it.
    pub fn is_written(&self) -> bool {
        matches!(self.direction, Direction::Out | Direction::InOut)
    }

    /// Whether it is an array of values of its role.
    pub fn is_array(&self) -> bool {
        self.length.is_some() && !(self.role == Role::String && self.is_written())
    }
}

impl Role {
    pub(crate) fn parse(word: &'static str, Context { is_large, callbacks }: Context) -> Self {
        let widening = |ordinary, large| Self::Integer(if is_large { large } else { ordinary });
        match word {
            "f_handle" => Self::FortranHandle,
            "buffer" => Self::Buffer,
            "pointer" => Self::Pointer,
            "attribute" => Self::Attribute,
            "state" => Self::State,
            "int" => Self::Integer(Width::Int),
            "large" => Self::Integer(Width::Count),
            "aint" => Self::Integer(Width::Aint),
            "offset" => Self::Integer(Width::Offset),
            "count" => widening(Width::Int, Width::Count),
            "displacement" => widening(Width::Int, Width::Aint),
            "bytes" => widening(Width::Aint, Width::Count),
            "rank" => Self::Rank,
            "tag" => Self::Tag,
            "index" => Self::Index,
            "logical" => Self::Logical,
            "keyval" => Self::Keyval,
            "error" => Self::Error,
            "weight" => Self::Weight,
            "range" => Self::Range,
            "double" => Self::Double,
            "string" => Self::String,
            "argv" => Self::Argv,
            "status" => Self::Status,
            "f_status" => Self::FortranStatus,
            "f08_status" => Self::Fortran08Status,
            "T_cb_safety" | "T_source_order" => Self::ToolEnum(word),
            _ if HANDLES.contains(&word) => Self::Handle(word),
            _ if TOOL_HANDLES.contains(&word) => Self::ToolHandle(word),
            _ => match callbacks.iter().find(|(name, _)| *name == word) {
                Some(&(name, widens)) => Self::Callback { name, is_large: is_large && widens },
                None => panic!("`{word}` is neither a role nor a callback above its use"),
            },
        }
    }
}

impl Length {
    fn parse(text: &'static str) -> Self {
        match text.strip_suffix(')').and_then(|text| text.split_once('(')) {
            None if text.starts_with("MPI_") => Self::Constant(text),
            None => Self::Value(text),
            Some(("sum", array)) => Self::Sum(array),
            Some(("last", array)) => Self::Last(array),
            Some(("size", comm)) => Self::Size(comm),
            Some(("peers", comm)) => Self::Peers(comm),
            Some(("sources", comm)) => Self::Sources(comm),
            Some(("destinations", comm)) => Self::Destinations(comm),
            Some(("dimensions", comm)) => Self::Dimensions(comm),
            Some(_) => panic!("`{text}` is not a length"),
        }
    }

    /// Whether `parameters` has the one that it names, with a role that gives a length.
    pub(crate) fn is_given_by(self, parameters: &[Parameter]) -> bool {
        let find = |name| parameters.iter().find(|parameter| parameter.name == name);
        let is_integer = |parameter: &Parameter| matches!(parameter.role, Role::Integer(_));
        match self {
            Self::Constant(_) => true,
            Self::Value(name) => find(name).is_some_and(|it| is_integer(it) && !it.is_array()),
            Self::Sum(name) | Self::Last(name) => {
                find(name).is_some_and(|it| is_integer(it) && it.is_array())
            }
            Self::Size(name)
            | Self::Peers(name)
            | Self::Sources(name)
            | Self::Destinations(name)
            | Self::Dimensions(name) => {
                find(name).is_some_and(|it| it.role == Role::Handle("Comm"))
            }
        }
    }
}
