/* A serial MPI with handles of its own, and a plug-in that uses it. */
#pragma GCC visibility push(default)

int MPI_Init(int *argc, char ***argv);
int MPI_Barrier(const int *comm);
int MPI_Finalize(void);
int plugin_run(void);

static int calls;

int MPI_Init(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    calls = 1;
    return 0;
}

int MPI_Barrier(const int *comm)
{
    calls += *comm;
    return 0;
}

int MPI_Finalize(void)
{
    return calls == 42 ? 0 : 1;
}

int plugin_run(void)
{
    int (*volatile barrier)(const int *) = MPI_Barrier;
    MPI_Init(0, 0);
    barrier(&(int){40});
    MPI_Barrier(&(int){1});
    return MPI_Finalize();
}
