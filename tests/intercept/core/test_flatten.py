"""The layer's flattening of datatypes, checked against each MPI's own packing."""


def test_layouts_match_mpi_pack(job):
    result = job.run("flatten", ranks=1, layer=None)
    assert "ok receivable_types" in result.stdout
    assert "ok wild_types" in result.stdout
    assert "leaked" not in result.stderr
