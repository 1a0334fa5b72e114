! As calls.c with --alone=1. Takes the number of calls, and prints the CPU seconds of rank 0's.
program calls
    use mpi
    implicit none
    character(len=20) :: word
    integer :: count, round, received, rank, error, requests(2), statuses(MPI_STATUS_SIZE, 2)
    double precision :: start, finish

    call get_command_argument(1, word)
    read (word, *) count
    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    start = thread_time()
    do round = 1, merge(count / 3, 0, rank == 0)
        call MPI_Irecv(received, 1, MPI_INTEGER, rank, 0, MPI_COMM_WORLD, requests(1), error)
        call MPI_Isend(count, 1, MPI_INTEGER, rank, 0, MPI_COMM_WORLD, requests(2), error)
        call MPI_Waitall(2, requests, statuses, error)
    end do
    finish = thread_time()
    call MPI_Barrier(MPI_COMM_WORLD, error)
    call MPI_Finalize(error)
    if (rank == 0) print *, finish - start
contains
    double precision function thread_time()
        use iso_c_binding
        interface
            subroutine clock_gettime(clock, time) bind(c)
                import
                integer(c_int), value :: clock
                integer(c_long) :: time(2)
            end subroutine
        end interface
        integer(c_int), parameter :: clock_thread_cputime_id = 3
        integer(c_long) :: time(2)
        call clock_gettime(clock_thread_cputime_id, time)
        thread_time = dble(time(1)) + dble(time(2)) / 1d9
    end function
end program
