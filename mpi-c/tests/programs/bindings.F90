! What differs between Fortran and C. It uses mpif.h, or with -DMODULE the module mpi, or with -DF08 mpi_f08.
! It takes three ranks, and -DOPEN_MPI for Open MPI's modules, which take fewer sections.
#if defined F08
#define USE_MPI use mpi_f08
#define INCLUDE_MPI
#define HANDLE(kind) type(kind)
#define STATUS type(MPI_Status)
#define TAG_OF(status) status%MPI_TAG
#else
#if defined MODULE
#define USE_MPI use mpi
#define INCLUDE_MPI
#else
#define USE_MPI
#define INCLUDE_MPI include 'mpif.h'
#endif
#define HANDLE(kind) integer
#define STATUS integer, dimension(MPI_STATUS_SIZE)
#define TAG_OF(status) status(MPI_TAG)
#endif
#define CHECK(fact) call check(fact, __LINE__)

module cases
  USE_MPI
  use, intrinsic :: iso_c_binding
  implicit none
  INCLUDE_MPI
  integer :: rank, ranks, left, right, e, raised = 0
  integer(MPI_ADDRESS_KIND) :: deleted = 0
contains
  subroutine check(holds, line)
    logical :: holds
    integer :: line
    if (holds) return
    print *, 'this line is false:', line
    call MPI_Abort(MPI_COMM_WORLD, 1, e)
  end subroutine

  subroutine sentinels_are_recognised
    integer :: values(3), sources, targets
    integer, volatile :: absolute
    integer(MPI_ADDRESS_KIND) :: address(1)
    logical :: weighted
    HANDLE(MPI_Datatype) :: located, fields(1)
    HANDLE(MPI_Comm) :: ring
    values = rank
    call MPI_Allreduce(MPI_IN_PLACE, values, 3, MPI_INTEGER, MPI_MAX, MPI_COMM_WORLD, e)
    CHECK(all(values == ranks - 1))
    absolute = 40 + rank
    fields = MPI_INTEGER
    call MPI_Get_address(absolute, address(1), e)
    call MPI_Type_create_struct(1, [1], address, fields, located, e)
    call MPI_Type_commit(located, e)
    call MPI_Bcast(MPI_BOTTOM, 1, located, 0, MPI_COMM_WORLD, e)
    call MPI_Type_free(located, e)
    CHECK(absolute == 40 .and. located == MPI_DATATYPE_NULL)
    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [left], MPI_UNWEIGHTED, 1, [right], MPI_UNWEIGHTED, &
                                        MPI_INFO_NULL, .false., ring, e)
    call MPI_Dist_graph_neighbors_count(ring, sources, targets, weighted, e)
    CHECK(sources == 1 .and. .not. weighted)
    call MPI_Comm_free(ring, e)
  end subroutine

  subroutine indices_count_from_one
    HANDLE(MPI_Request) :: requests(3)
    STATUS :: status
    integer :: index, count, indices(3)
    integer, asynchronous :: word
    requests = MPI_REQUEST_NULL
    call MPI_Irecv(word, 1, MPI_INTEGER, left, MPI_ANY_TAG, MPI_COMM_WORLD, requests(2), e)
    call MPI_Isend(rank, 1, MPI_INTEGER, right, 7, MPI_COMM_WORLD, requests(3), e)
    call MPI_Waitany(2, requests, index, status, e)
    CHECK(index == 2 .and. TAG_OF(status) == 7 .and. requests(2) == MPI_REQUEST_NULL)
    call MPI_Waitsome(3, requests, count, indices, MPI_STATUSES_IGNORE, e)
    CHECK(count == 1 .and. indices(1) == 3)
    call MPI_Waitany(3, requests, index, MPI_STATUS_IGNORE, e)
    CHECK(index == MPI_UNDEFINED .and. TAG_OF(MPI_STATUS_IGNORE) == 0)
  end subroutine

  subroutine strings_are_padded_and_trimmed
    HANDLE(MPI_Info) :: info
    character(12) :: text
    character(MPI_MAX_LIBRARY_VERSION_STRING) :: version
    integer :: length
    logical :: found
    call MPI_Get_library_version(version, length, e)
    CHECK(version(1:6) == 'oxmpi ' .and. length == len_trim(version))
    call MPI_Info_create(info, e)
    call MPI_Info_set(info, '  key  ', ' a value  ', e)
    text = 'untouched'
    call MPI_Info_get(info, 'other', 12, text, found, e)
    CHECK(.not. found .and. text == 'untouched')
    call MPI_Info_get(info, 'key', 12, text, found, e)
    CHECK(found .and. text == 'a value')
    call MPI_Info_free(info, e)
  end subroutine

  subroutine forget(comm, key, value, state, code)
    HANDLE(MPI_Comm) :: comm
    integer :: key, code
    integer(MPI_ADDRESS_KIND) :: value, state
    deleted = deleted + value + state
    code = MPI_SUCCESS
  end subroutine

  subroutine attributes_are_integers
    HANDLE(MPI_Comm) :: first, second
    integer :: key
    integer(MPI_ADDRESS_KIND) :: value, state = 5
    logical :: found
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, found, e)
    CHECK(found .and. value == huge(0))
    call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, forget, key, state, e)
    call MPI_Comm_dup(MPI_COMM_WORLD, first, e)
    value = 2_8**40
    call MPI_Comm_set_attr(first, key, value, e)
    call MPI_Comm_dup(first, second, e)
    call MPI_Comm_free(second, e)
    CHECK(deleted == 2_8**40 + 5)
  end subroutine

#ifdef F08
  subroutine add(in, inout, count, datatype)
    type(c_ptr), value :: in, inout
    integer, pointer :: a(:), b(:)
#else
  subroutine add(a, b, count, datatype)
    integer :: a(*), b(*)
#endif
    integer :: count
    HANDLE(MPI_Datatype) :: datatype
#ifdef F08
    call c_f_pointer(in, a, [count])
    call c_f_pointer(inout, b, [count])
#endif
    CHECK(datatype == MPI_INTEGER)
    b(:count) = a(:count) + b(:count)
  end subroutine

  subroutine note(comm, code)
    HANDLE(MPI_Comm) :: comm
    integer :: code
    if (comm == MPI_COMM_WORLD) raised = code
  end subroutine

  subroutine callbacks_get_fortran_s_handles
    HANDLE(MPI_Op) :: op
    HANDLE(MPI_Errhandler) :: handler
    integer :: total(1)
    call MPI_Op_create(add, .true., op, e)
    call MPI_Allreduce([1], total, 1, MPI_INTEGER, op, MPI_COMM_WORLD, e)
    CHECK(total(1) == ranks)
    call MPI_Comm_create_errhandler(note, handler, e)
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler, e)
    call MPI_Send(total, 1, MPI_INTEGER, ranks, 0, MPI_COMM_WORLD, e)
    CHECK(e == MPI_ERR_RANK .and. raised == e)
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL, e)
  end subroutine

  subroutine sections_move_only_their_elements
    integer, asynchronous :: grid(4, 6), copy(4, 6)
    integer :: run
    HANDLE(MPI_Request) :: request
    grid = 1
    call MPI_Allreduce(MPI_IN_PLACE, grid(2, :), 6, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, e)
    CHECK(all(grid(2, :) == ranks) .and. sum(grid) == 18 + 6 * ranks)
    if (.not. MPI_SUBARRAYS_SUPPORTED) return
    copy = 0
    call MPI_Irecv(copy(3:1:-2, 2::2), 5, MPI_INTEGER, left, 0, MPI_COMM_WORLD, request, e)
    call MPI_Send([1, 2, 3, 4, 5], 5, MPI_INTEGER, right, 0, MPI_COMM_WORLD, e)
    call MPI_Wait(request, MPI_STATUS_IGNORE, e)
    CHECK(all(copy(3, 2::2) == [1, 3, 5]) .and. all(copy(1, 2::2) == [2, 4, 0]) .and. sum(copy) == 15)
#if defined F08 && !defined OPEN_MPI
    copy = 0
    call MPI_Iallreduce(grid(2, :), copy(4, 6:1:-1), 6, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, request, e)
    call MPI_Wait(request, MPI_STATUS_IGNORE, e)
    CHECK(all(copy(4, :) == ranks * ranks) .and. sum(copy(:3, :)) == 0)
    call MPI_Iallreduce(MPI_IN_PLACE, copy(4, :), 3, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, request, e)
    copy(4, 6) = -1
    call MPI_Wait(request, MPI_STATUS_IGNORE, e)
    CHECK(all(copy(4, :) == [27, 27, 27, 9, 9, -1]))
    call MPI_Allgather_init(grid(1, ::3), 2, MPI_INTEGER, copy(1, :), 2, MPI_INTEGER, MPI_COMM_WORLD, MPI_INFO_NULL, request, e)
    do run = 1, 2
      grid(1, ::3) = [rank, run]
      call MPI_Start(request, e)
      call MPI_Wait(request, MPI_STATUS_IGNORE, e)
      CHECK(all(copy(1, :) == [0, run, 1, run, 2, run]) .and. sum(copy(2:3, :)) == 0)
    end do
    call MPI_Request_free(request, e)
#endif
  end subroutine

  subroutine a_session_carries_a_partitioned_message
#ifdef OXMPI
    HANDLE(MPI_Session) :: session
    HANDLE(MPI_Group) :: group
    HANDLE(MPI_Comm) :: comm
    HANDLE(MPI_Request) :: requests(2)
    integer, asynchronous :: sent(4), received(4)
    integer :: length
    character(20) :: name
    call MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session, e)
    length = len(name)
    call MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, length, name, e)
    CHECK(name == 'mpi://WORLD')
    call MPI_Group_from_session_pset(session, name, group, e)
    call MPI_Comm_create_from_group(group, 'test', MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, comm, e)
    sent = rank
    call MPI_Psend_init(sent, 2, 2_MPI_COUNT_KIND, MPI_INTEGER, right, 0, comm, MPI_INFO_NULL, requests(1), e)
    call MPI_Precv_init(received, 1, 4_MPI_COUNT_KIND, MPI_INTEGER, left, 0, comm, MPI_INFO_NULL, requests(2), e)
    call MPI_Startall(2, requests, e)
    call MPI_Pready_range(0, 1, requests(1), e)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, e)
    CHECK(all(received == left))
    call MPI_Session_finalize(session, e)
#endif
  end subroutine
end module

program bindings
  use cases
  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)
  left = modulo(rank - 1, ranks)
  right = modulo(rank + 1, ranks)
  call sentinels_are_recognised
  call indices_count_from_one
  call strings_are_padded_and_trimmed
  call attributes_are_integers
  call callbacks_get_fortran_s_handles
  call sections_move_only_their_elements
  call a_session_carries_a_partitioned_message
  if (rank == 0) print '(a)', 'bindings ok'
  call MPI_Finalize(e)
end program
