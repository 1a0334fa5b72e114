! The body of the Fortran programs, after their `use` lines. fortran_calls_in_c.c makes the same calls.
! The includer defines COMM, DATATYPE, REQUEST, WIN and STATUS(name) as declarations, and SOURCE.
  interface
    type(c_ptr) function memory_new(kind, bytes) bind(C)
      import
      integer(c_int), value :: kind
      integer(c_size_t), value :: bytes
    end function
    subroutine memory_copy(kind, to, from, bytes) bind(C)
      import
      integer(c_int), value :: kind
      integer :: to(*), from(*)
      integer(c_size_t), value :: bytes
    end subroutine
    integer(c_int) function chosen_kind() bind(C)
      import
    end function
  end interface

  integer, parameter :: n = 8
  integer, pointer, contiguous :: a(:), b(:)
  integer :: rank, peer, received, i, ierror
  integer(MPI_ADDRESS_KIND) :: address(1), bytes, first = 0, second = 1
  integer :: mine(n), theirs(n)
  COMM :: comm
  DATATYPE :: absolute, strided, types(2)
  REQUEST :: requests(2)
  WIN :: win
  STATUS(status)

  call MPI_Init(ierror)
  call MPI_Comm_dup(MPI_COMM_WORLD, comm, ierror)
  call MPI_Comm_rank(comm, rank, ierror)
  peer = 1 - rank
  mine = [(100 * rank + i, i = 1, n)]
  theirs = [(100 * peer + i, i = 1, n)]
  call c_f_pointer(memory_new(chosen_kind(), c_sizeof(mine)), a, [n])
  call c_f_pointer(memory_new(chosen_kind(), c_sizeof(mine)), b, [n])

  call reset()
  call MPI_Send(a, n - 2, MPI_INTEGER, peer, 1, comm, ierror)
  call MPI_Recv(b, n, MPI_INTEGER, MPI_ANY_SOURCE, 1, comm, status, ierror)
  call MPI_Get_count(status, MPI_INTEGER, received, ierror)
  if (received /= n - 2 .or. SOURCE /= peer) error stop 'wrong status'
  call expect('Recv', [theirs(:n - 2), -1, -1])

  call MPI_Irecv(b, n, MPI_INTEGER, peer, 2, comm, requests(1), ierror)
  call MPI_Isend(a, n - 1, MPI_INTEGER, peer, 2, comm, requests(2), ierror)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, ierror)
  call expect('Waitall', [theirs(:n - 1), -1])

  call MPI_Recv_init(b, n, MPI_INTEGER, peer, 3, comm, requests(1), ierror)
  call MPI_Start(requests(1), ierror)
  call MPI_Ssend(a, n, MPI_INTEGER, peer, 3, comm, ierror)
  call MPI_Waitany(1, requests, received, MPI_STATUS_IGNORE, ierror)
  call MPI_Request_free(requests(1), ierror)
  call expect('Waitany', theirs)

  call MPI_Get_address(b(3), address(1), ierror)
  call MPI_Type_create_hindexed(1, [2], address, MPI_INTEGER, absolute, ierror)
  call MPI_Type_commit(absolute, ierror)
  call MPI_Sendrecv(a, 2, MPI_INTEGER, peer, 4, MPI_BOTTOM, 1, absolute, peer, 4, comm, &
                    MPI_STATUS_IGNORE, ierror)
  call expect('MPI_BOTTOM', [-1, -1, theirs(1:2), -1, -1, -1, -1])

  call MPI_Type_vector(n / 2, 1, 2, MPI_INTEGER, strided, ierror)
  call MPI_Type_commit(strided, ierror)
  call MPI_Sendrecv(a, 1, strided, peer, 5, b, n, MPI_INTEGER, peer, 5, comm, status, ierror)
  call expect('a vector', [theirs(1:n:2), -1, -1, -1, -1])

  call memory_copy(chosen_kind(), b, mine, c_sizeof(mine))
  call MPI_Allreduce(MPI_IN_PLACE, b, n, MPI_INTEGER, MPI_SUM, comm, ierror)
  call expect('MPI_IN_PLACE', mine + theirs)

  call MPI_Iallgather(a, n / 2, MPI_INTEGER, b, n / 2, MPI_INTEGER, comm, requests(1), ierror)
  call MPI_Wait(requests(1), MPI_STATUS_IGNORE, ierror)
  call expect('Iallgather', [1, 2, 3, 4, 101, 102, 103, 104])

  types = MPI_INTEGER
  call MPI_Alltoallw(a, [1, 1], [0, 0], types, b, [1, 1], [28, 0], types, comm, ierror)
  call expect('Alltoallw', [101, -1, -1, -1, -1, -1, -1, 1])

  bytes = c_sizeof(mine)
  call MPI_Win_create(b, bytes, 4, MPI_INFO_NULL, comm, win, ierror)
  call MPI_Get_address(b, address(1), ierror)
  call expect_attribute(MPI_WIN_BASE, address(1))
  call expect_attribute(MPI_WIN_SIZE, bytes)
  call expect_attribute(MPI_WIN_DISP_UNIT, 4_MPI_ADDRESS_KIND)
  call expect_attribute(MPI_WIN_CREATE_FLAVOR, int(MPI_WIN_FLAVOR_CREATE, MPI_ADDRESS_KIND))
  call MPI_Win_fence(0, win, ierror)
  call MPI_Put(a, 1, MPI_INTEGER, peer, first, 1, MPI_INTEGER, win, ierror)
  call MPI_Accumulate(a, n / 2, MPI_INTEGER, peer, second, 1, strided, MPI_SUM, win, ierror)
  call MPI_Win_fence(0, win, ierror)
  call MPI_Win_free(win, ierror)
  call expect('a window', [theirs(1), (theirs(i) - 1, -1, i = 1, 3), theirs(4) - 1])

  call MPI_Barrier(comm, ierror)
  call MPI_Comm_free(comm, ierror)
  call MPI_Finalize(ierror)

contains

  subroutine reset()
    call memory_copy(chosen_kind(), a, mine, c_sizeof(mine))
    call memory_copy(chosen_kind(), b, [(-1, i = 1, n)], c_sizeof(mine))
  end subroutine

  subroutine expect_attribute(key, expected)
    integer :: key
    integer(MPI_ADDRESS_KIND) :: expected, actual
    logical :: found
    call MPI_Win_get_attr(win, key, actual, found, ierror)
    if (.not. found .or. actual /= expected) error stop 'wrong attribute of a window'
  end subroutine

  subroutine expect(what, expected)
    character(*) :: what
    integer :: expected(n), actual(n)
    call memory_copy(chosen_kind(), actual, b, c_sizeof(mine))
    if (ierror /= MPI_SUCCESS .or. any(actual /= expected)) then
      print *, 'FAILED ', what, ierror, actual, ' is not ', expected
      error stop
    end if
    call reset()
  end subroutine
