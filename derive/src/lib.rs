//! The derive macro of oxmpi. Use it as `oxmpi::Element`.

use proc_macro::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Fields, Path, parse_macro_input, parse_quote};

/// Lets a struct be sent and received, if it is `Copy` and each of its fields is an `Element`.
///
/// Fields travel in the order in which they are declared, without padding. A `#[repr(C)]` struct
/// that has no padding is copied whole, which is fastest.
///
/// `#[element(mirrors = Type)]` also implements `oxmpi::Mirror`.
#[proc_macro_derive(Element, attributes(element))]
pub fn derive_element(input: TokenStream) -> TokenStream {
    expand(parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}

fn expand(mut input: DeriveInput) -> syn::Result<proc_macro2::TokenStream> {
    let name = &input.ident;
    let Data::Struct(data) = &input.data else {
        let reason = "only a struct can be an `Element`, since a peer may send any bytes: \
                      send an integer and convert it, or use the feature `serde`";
        return Err(Error::new(name.span(), reason));
    };

    if input.generics.type_params().next().is_some() {
        let bounds = &mut input.generics.make_where_clause().predicates;
        bounds.push(parse_quote!(
            Self: ::core::marker::Copy + ::core::marker::Send + ::core::marker::Sync + 'static
        ));
        for ty in data.fields.iter().map(|field| &field.ty) {
            bounds.push(parse_quote!(#ty: ::oxmpi::Element));
        }
    }
    let (parameters, arguments, bounds) = input.generics.split_for_impl();

    let fields = data.fields.iter().zip(data.fields.members()).map(|(field, member)| {
        let ty = &field.ty;
        let shape = quote_spanned!(ty.span()=> <#ty as ::oxmpi::Element>::SHAPE);
        quote!((::core::mem::offset_of!(Self, #member), #shape))
    });
    // An attribute macro below the derive could add a field, or change one's type.
    let unchanged = has_just(&data.fields, &parse_quote!(Self));
    let mirror = original(&input)?.map(|original| {
        let (same_fields, members) = (has_just(&data.fields, &original), data.fields.members());
        quote! {
            const _: () = {
                use ::core::mem::{align_of, offset_of, size_of};
                #same_fields
                ::core::assert!(
                    size_of::<#name>() == size_of::<#original>()
                        && align_of::<#name>() == align_of::<#original>()
                        #(&& offset_of!(#name, #members) == offset_of!(#original, #members))*,
                    "a mirror needs the order of fields and the `repr` of its original",
                );
            };
            #[automatically_derived]
            unsafe impl ::oxmpi::Mirror for #name {
                type Original = #original;
            }
        }
    });
    let label = name.unraw().to_string();

    // The shape lists every field where the compiler put it, and each accepts any bytes.
    Ok(quote! {
        #[automatically_derived]
        unsafe impl #parameters ::oxmpi::Element for #name #arguments #bounds {
            const SHAPE: &'static ::oxmpi::__derive::Shape = &::oxmpi::__derive::Shape::structure(
                #label,
                ::core::mem::size_of::<Self>(),
                const { #unchanged &[#(#fields),*] },
            );
        }
        ::oxmpi::__single_value_buffer!([#parameters] #name #arguments [#bounds]);
        ::oxmpi::__register_type_name!(#label);
        #mirror
    })
}

/// A statement that compiles only if the struct `name` has these fields, of these types, and no others.
fn has_just(fields: &Fields, name: &Path) -> proc_macro2::TokenStream {
    let (members, types) = (Vec::from_iter(fields.members()), fields.iter().map(|field| &field.ty));
    quote! {
        let _ = |value: #name| #name { #(#members: {
            let actual = ::oxmpi::__derive::type_at(&raw const value.#members);
            let _: ::core::marker::PhantomData<*mut #types> = actual;
            value.#members
        }),* };
    }
}

/// The type in `#[element(mirrors = Type)]`.
fn original(input: &DeriveInput) -> syn::Result<Option<Path>> {
    let mut found = None;
    for attribute in input.attrs.iter().filter(|it| it.path().is_ident("element")) {
        attribute.parse_nested_meta(|option| {
            if !option.path.is_ident("mirrors") || !input.generics.params.is_empty() {
                return Err(option
                    .error("the one option is `mirrors = Type`, on a struct that is not generic"));
            }
            found = Some(option.value()?.parse()?);
            Ok(())
        })?;
    }
    Ok(found)
}
