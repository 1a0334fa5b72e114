// Loaded in mid-run, for call sites with mangled names.
namespace solver
{
void exchange(void (*call)())
{
    call(); // site: plugin
}
} // namespace solver

extern "C" void run_plugin(void (*call)())
{
    solver::exchange(call);
}
