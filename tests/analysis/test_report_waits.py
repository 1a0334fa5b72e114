"""Who is blamed for the waits of messages, on traces with made-up times."""

import itertools
from typing import Any

import pytest
from report_scene import Scene, waits_by_line
from traces import report_of

SMALL, LARGE = 8, 1 << 20
ANY = -2


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path / "trace", 3)


def start_send(scene, rank, to, time, size=SMALL, name="MPI_Isend", **attributes):
    """Returns the record that ends the request, whose number is its time."""
    first = [("mpi_isend", to, scene.world, 0, size, time)]
    scene.call(rank, name, time, time + 1, 1, first, **attributes)
    return ("mpi_isend_complete", time)


def start_receive(scene, rank, by, time, size=SMALL, **wish):
    wish = {"communicator": 0, "peer": by, "tag": 0, **wish}
    scene.call(rank, "MPI_Irecv", time, time + 1, 2, [("mpi_irecv_request", time, wish)])
    return ("mpi_irecv", by, scene.world, 0, size, time)


def waits(build, scene):
    report = report_of(build, scene.close())
    assert report["job"]["unmatched_ends"] == 0
    return waits_by_line(report)


@pytest.mark.parametrize("size", [SMALL, LARGE])
@pytest.mark.parametrize("wait", ["MPI_Waitall", "MPI_Waitsome"])
def test_an_exchange_in_any_order_waits_for_the_sender(build, tmp_path, size, wait):
    orders: list[Any] = list(itertools.permutations([start_send, start_receive]))
    for i, (early, late, step) in enumerate(itertools.product(orders, orders, (1, -1))):
        scene = Scene(tmp_path / str(i), 2)
        for rank, starts, time in ((0, early, 0), (1, late, 600)):
            ends = [f(scene, rank, 1 - rank, time + 10 * k, size) for k, f in enumerate(starts)]
            scene.call(rank, wait, time + 100, 800, 3, last=ends[::step])
        expected = {"late_sender": 500 + 10 * late.index(start_send)}
        if size == LARGE and late[0] is start_send:
            expected["late_receiver"] = 10
        assert waits(build, scene) == {3: expected}


@pytest.mark.parametrize(("size", "rest"), [(SMALL, {}), (LARGE, {"late_receiver": 200})])
def test_sendrecv_between_two_late_ranks(build, scene, size, rest):
    first, last = ("mpi_send", 2, scene.world, 0, size), ("mpi_recv", 1, scene.world, 0, SMALL)
    scene.call(0, "MPI_Sendrecv", 0, 900, 1, [first], [last])
    scene.send(1, 0, 500, 510, 2)
    scene.receive(2, 0, 700, 900, 3, size)
    assert waits(build, scene) == {1: {"late_sender": 500, **rest}}


@pytest.mark.parametrize(
    ("name", "size", "received", "wait"),
    [
        ("MPI_Isend", SMALL, LARGE, 0),  # the call was busy with the large message
        ("MPI_Isend", SMALL, SMALL, 600),  # nothing else kept it
        ("MPI_Issend", SMALL, LARGE, 600),
        ("MPI_Isend", LARGE, LARGE, 600),
        ("MPI_Ibsend", LARGE, SMALL, 0),
    ],
)
def test_only_a_send_that_had_to_wait_blames_its_receiver(build, scene, name, size, received, wait):
    scene.send(1, 0, 20, 800, 4, received)
    ends = [start_send(scene, 0, 2, 0, size, name), start_receive(scene, 0, 1, 10, received)]
    scene.call(0, "MPI_Waitall", 100, 900, 3, last=ends)
    scene.receive(2, 0, 700, 900, 5, size)
    assert waits(build, scene) == ({3: {"late_receiver": wait}} if wait else {})


def test_waitany_is_blamed_for_the_request_that_it_ends(build, scene):
    sent, received = start_send(scene, 0, 1, 0), start_receive(scene, 0, 1, 10)
    scene.call(0, "MPI_Waitany", 20, 30, 3, last=[sent])
    scene.call(0, "MPI_Waitany", 100, 900, 4, last=[received])
    scene.send(1, 0, 600, 610, 5)
    scene.receive(1, 0, 620, 630, 6)
    assert waits(build, scene) == {4: {"late_sender": 500}}


@pytest.mark.parametrize(("posted", "expected"), [(300, {}), (700, {1: {"late_receiver": 300}})])
def test_a_send_does_not_wait_while_it_is_copied(build, scene, posted, expected):
    scene.send(0, 1, 0, 900, 1, LARGE, memory_kind="device", path="pinned")
    scene.call(scene.stream(0, "staging stream 1"), "copy to host", 0, 400, bytes=LARGE)
    scene.receive(1, 0, posted, 900, 2, LARGE)
    assert waits(build, scene) == expected


def test_polls_wait_for_a_receiver_only_once_the_send_has_begun(build, scene):
    scene.call(0, "MPI_Test", 0, 100, 3, polling_time=100)
    first, last = ("mpi_send", 2, scene.world, 0, LARGE), ("mpi_recv", 1, scene.world, 0, SMALL)
    scene.call(0, "MPI_Sendrecv", 200, 900, 4, [first], [last])
    scene.send(1, 0, 0, 5, 5)
    sent = start_send(scene, 1, 2, 10, LARGE)
    scene.call(1, "MPI_Test", 100, 850, 6, polling_time=75)
    scene.call(1, "MPI_Test", 850, 860, 7, last=[sent])
    scene.receive(2, 0, 500, 600, 8, LARGE)
    scene.receive(2, 1, 800, 900, 9, LARGE)
    assert waits(build, scene) == {4: {"late_receiver": 300}, 6: {"late_receiver": 70}}


def test_the_end_of_a_freed_request_makes_no_call_wait(build, scene):
    ends = [start_receive(scene, 0, 1, 0), start_send(scene, 0, 2, 10, LARGE)]
    scene.call(0, "MPI_File_write", 100, 900, 3, last=ends)
    scene.send(1, 0, 400, 410, 4)
    scene.receive(2, 0, 700, 800, 5, LARGE)
    assert waits(build, scene) == {}


@pytest.mark.parametrize("wish", [{}, {"peer": ANY}, {"tag": ANY}, {"peer": ANY, "tag": ANY}])
def test_receives_get_their_messages_in_the_order_of_posting(build, scene, wish):
    ends = [start_receive(scene, 0, 1, 0, **wish), start_receive(scene, 0, 1, 10)]
    scene.receive(0, 1, 100, 610, 3)
    scene.call(0, "MPI_Wait", 620, 630, 4, last=[ends[1]])
    scene.call(0, "MPI_Wait", 640, 650, 5, last=[ends[0]])
    for time in (200, 400, 600):
        scene.send(1, 0, time, time + 5, 6)
    assert waits(build, scene) == {3: {"late_sender": 500}}


@pytest.mark.parametrize("fate", ["cancelled", "never ended", "another sender's"])
def test_an_earlier_receive_that_gets_no_such_message_takes_none(build, scene, fate):
    end = start_receive(scene, 0, 2, 0, peer=ANY)
    scene.receive(0, 1, 100, 410, 3)
    scene.send(1, 0, 400, 405, 4)
    if fate == "cancelled":
        scene.call(0, "MPI_Wait", 500, 510, 5, last=[("mpi_request_cancelled", 0)])
    elif fate == "another sender's":
        scene.send(2, 0, 50, 55, 4)
        scene.call(0, "MPI_Wait", 500, 510, 5, last=[end])
    assert waits(build, scene) == {3: {"late_sender": 300}}
