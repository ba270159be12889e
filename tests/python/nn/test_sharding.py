"""Models on several processes. mpirun starts this very file, and each checks its results."""

import ctypes
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ingot
from ingot import nn
from processes import mpirun

DRAW = np.random.default_rng(0)
WEIGHTS = {name: DRAW.standard_normal((48, 48), "float32") / 7 for name in "abcd"}
A, B, C, D = (nn.weight(name, nn.Shape("float32", 48, 48)) for name in WEIGHTS)
X = DRAW.standard_normal((12, 48), "float32")
TOKENS = DRAW.integers(48, size=12)


def mlp(x, _):
    return nn.Linear(B.shard(1))(nn.gelu(nn.Linear(A.shard(0))(x)))


def by_heads(x, _):
    q, k, v = (nn.Linear(w.shard(0))(x).split("d", h=6, hd=8) for w in (A, B, C))
    return nn.Linear(D.shard(1))(nn.attention(q, k, v, is_causal=True).merge(d=("h", "hd")))


def by_rows(x, _):
    return nn.softmax(nn.Linear(A)(x.shard("s")), "d")


def scattered_sum(x, _):
    return nn.tanh(mlp(x, _).shard("s")) * x


def across_the_split(x, _):
    x = x.shard("d")
    return nn.softmax(x, "d"), x.argmax("d"), x.cumsum("d"), x.max("d"), x[:, 5:40]


def beside_the_split(x, _):
    x = x.shard("s")
    return x.cumsum("d"), x.top_positions("d", 3), nn.concat([x, -x], "d"), x.sum("d")


def lookups(_, tokens):
    return A.shard(0).take(0, tokens), B.shard(1).take(0, tokens), C.take(0, tokens.shard(0))


def two_splits_meet(x, _):
    return x.shard("s") + (2 * x).shard("d"), nn.Linear(A.shard(0))(nn.exp(x).shard("s"))


# With the exchanges that each needs on two processes, and the share of the weights that one holds.
CASES = {
    mlp: (["all_gather"], 0.5),
    by_heads: (["all_gather"], 0.5),
    by_rows: (["all_gather"], 1),
    scattered_sum: (["all_to_all", "all_gather"], 0.5),
    across_the_split: (["all_gather"] * 5, 0),
    beside_the_split: (["all_gather"] * 4, 0),
    lookups: (["all_gather"] * 3, 2 / 3),
    two_splits_meet: (["all_gather"] * 4, 0.5),
}


def bound(function, rows=12, **options):
    shapes = nn.Shape("float32", s=rows, d=48), nn.Shape("int64", s=rows)
    return nn.Platform(target="host", threads=1, **options).compile(function, *shapes).bind(WEIGHTS)


def check_traced():
    mesh = nn.Mesh.world()
    for function in CASES:
        for rows in (12, "n"):
            results = [bound(function, rows, mesh=x)(X, TOKENS) for x in (mesh, nn.Mesh())]
            for ours, plain in zip(
                *(x if isinstance(x, tuple) else [x] for x in results), strict=True
            ):
                assert_allclose(ours, plain, rtol=1e-4, atol=1e-5, err_msg=function.__name__)
    for token in (-1, 48):
        with pytest.raises(ingot.UserError, match="take"):
            bound(lambda _, t: A.shard(0).take(0, t), mesh=mesh)(X, np.full(12, token))
    with pytest.raises(ingot.UserError, match="can't be split"):
        bound(by_rows, "n", mesh=mesh)(X[:7], TOKENS[:7])


def collective(operation, result, groups, attributes=""):
    body = """({ ^bb0(%a: tensor<f32>, %b: tensor<f32>):
        %c = stablehlo.add %a, %b : tensor<f32>
        stablehlo.return %c : tensor<f32> })"""
    shape = "x".join(map(str, np.shape(groups)))
    return ingot.compile(
        f"""func.func @main(%x: tensor<4x8xf32>) -> (tensor<{result}xf32>, tensor<ui32>) {{
        %y = "stablehlo.{operation}"(%x) {body * ("reduce" in operation)}
            {{{attributes} replica_groups = dense<{groups}> : tensor<{shape}xi64>}}
            : (tensor<4x8xf32>) -> tensor<{result}xf32>
        %rank = stablehlo.replica_id : tensor<ui32>
        return %y, %rank : tensor<{result}xf32>, tensor<ui32> }}""".encode()
    )["main"]


def check_stablehlo():
    rank = nn.Mesh.world().rank
    inputs = np.arange(4 * 32, dtype=np.float32).reshape(4, 4, 8)
    for groups in ([[0, 1, 2, 3]], [[3, 0], [1, 2]]):
        (group,) = (x for x in groups if rank in x)
        size, place, theirs = len(group), group.index(rank), inputs[group]
        swapped = np.vstack([np.hsplit(x, size)[place] for x in theirs])
        for operation, attributes, expected in [
            ("all_reduce", "", theirs.sum(0)),
            ("all_gather", "all_gather_dim = 1 : i64,", np.hstack(theirs)),
            (
                "reduce_scatter",
                "scatter_dimension = 1 : i64,",
                np.hsplit(theirs.sum(0), size)[place],
            ),
            (
                "all_to_all",
                f"split_dimension = 1, concat_dimension = 0, split_count = {size},",
                swapped,
            ),
        ]:
            function = collective(operation, "{}x{}".format(*expected.shape), groups, attributes)
            result, own_rank = function(inputs[rank])
            assert_array_equal(result, expected)
            assert own_rank == rank

    broadcast, reduce = (
        collective(f"collective_{x}", "4x8", [[3, 1]]) for x in ("broadcast", "reduce")
    )
    assert_array_equal(broadcast(inputs[rank])[0], inputs[3] * (rank in (1, 3)))
    assert_array_equal(reduce(inputs[rank])[0], (inputs[3] + inputs[1]) * (rank == 3))


def process_ids(replicas=None, partitions=None):
    counts = {"replicas": replicas, "partitions": partitions}
    attributes = ", ".join(f"mhlo.num_{name} = {x} : i32" for name, x in counts.items() if x)
    return ingot.compile(f"""module attributes {{{attributes}}} {{
        func.func @main() -> (tensor<ui32>, tensor<ui32>) {{
            %r = stablehlo.replica_id : tensor<ui32>
            %p = stablehlo.partition_id : tensor<ui32>
            return %r, %p : tensor<ui32>, tensor<ui32> }} }}""")["main"]()


def exchange_on_grid(operation, attributes, count):
    return ingot.compile(f"""
        module attributes {{mhlo.num_replicas = 2 : i32, mhlo.num_partitions = 2 : i32}} {{
        func.func @main(%x: tensor<2xi64>) -> tensor<{count}xi64> {{
            %y = "stablehlo.{operation}"(%x) {{{attributes}}}
                : (tensor<2xi64>) -> tensor<{count}xi64>
            return %y : tensor<{count}xi64> }} }}""")["main"]


def check_grid():
    rank = nn.Mesh.world().rank
    replica, partition = divmod(rank, 2)
    assert process_ids() == (rank, rank)
    assert process_ids(replicas=4) == (rank, 0)
    assert process_ids(1, 4) == (0, rank)
    assert process_ids(2, 2) == (replica, partition)
    assert process_ids(1, 1) == (0, 0)
    assert "libmpi" not in Path("/proc/self/maps").read_text()

    pair = "replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>"
    channel = "channel_handle = #stablehlo.channel_handle<handle = 1, type = 0>"
    by_rank = "use_global_device_ids, replica_groups = dense<[[0, 3], [1, 2]]> : tensor<2x2xi64>"
    gather, swap = (
        "all_gather_dim = 0",
        "split_dimension = 0, concat_dimension = 0, split_count = 2",
    )
    for operation, attributes, expected in [
        ("all_gather", f"{gather}, {pair}", np.repeat([partition, 2 + partition], 2)),
        ("all_gather", f"{gather}, {pair}, {channel}", np.repeat([0, 2, 1, 3], 2)),
        ("all_gather", f"{gather}, {by_rank}, {channel}", np.repeat(sorted([rank, 3 - rank]), 2)),
        ("all_to_all", f"{swap}, {pair}, {channel}", [2 * replica, 2 * replica + 1]),
    ]:
        function = exchange_on_grid(operation, attributes, len(expected))
        assert_array_equal(function(np.int64([rank, rank])), expected)

    step = "source_target_pairs = dense<[[0, 1]]> : tensor<1x2xi64>"
    backwards = "replica_groups = dense<[[1, 0]]> : tensor<1x2xi64>"
    for operation, attributes, expected in [
        ("collective_permute", step, [0, 0, 1, 2]),
        ("collective_permute", f"{step}, {channel}", [0, 1, 0, 3]),
        ("collective_broadcast", backwards, [3, 4, 3, 4]),
        ("collective_broadcast", f"{backwards}, {channel}", [2, 2, 4, 4]),
    ]:
        function = exchange_on_grid(operation, attributes, 2)
        assert_array_equal(function(np.int64([rank, rank]) + 1), [expected[rank]] * 2)


def check_own_messages():
    mpi = ctypes.CDLL("libmpi.so.40", ctypes.RTLD_GLOBAL)
    world, byte = (
        ctypes.byref(ctypes.c_char.in_dll(mpi, f"ompi_mpi_{x}")) for x in ("comm_world", "byte")
    )
    mpi.MPI_Init(None, None)
    rank = nn.Mesh.world().rank
    sent, received, request = ctypes.c_int(70 + rank), ctypes.c_int(), ctypes.c_void_p()
    mpi.MPI_Isend(ctypes.byref(sent), 4, byte, 1 - rank, 0, world, ctypes.byref(request))
    function = None
    for _ in range(2):
        # Only one of them loads it anew.
        if function is None or rank == 0:
            function = collective("all_reduce", "4x8", [[0, 1]])
        assert_array_equal(function(X[:4, :8])[0], 2 * X[:4, :8])
    mpi.MPI_Recv(ctypes.byref(received), 4, byte, 1 - rank, 0, world, None)
    mpi.MPI_Wait(ctypes.byref(request), None)
    assert received.value == 71 - rank
    mpi.MPI_Finalize()
    with pytest.raises(ingot.UserError, match="finalised"):
        function(X[:4, :8])


def check_threads():
    function = collective("all_reduce", "4x8", [[0, 1]])
    if nn.Mesh.world().rank == 1:
        # Until then, the other's first call can't end.
        while not Path("refused").exists():
            time.sleep(0.01)
        function(X[:4, :8])
        return
    with ThreadPoolExecutor(2) as pool:
        calls = as_completed([pool.submit(function, X[:4, :8]) for _ in range(2)])
        refusal = next(calls).exception()
        Path("refused").touch()
        assert "one call at a time" in str(refusal)
        assert_array_equal(next(calls).result()[0], 2 * X[:4, :8])


@pytest.mark.usefixtures("in_tmp_path")
@pytest.mark.parametrize(
    ("check", "count"),
    [
        ("traced", 2),
        ("traced", 3),
        ("stablehlo", 4),
        ("grid", 4),
        ("own_messages", 2),
        ("threads", 2),
    ],
)
def test_every_process_gets_the_plain_result(check, count):
    subprocess.run(mpirun(count, sys.executable, __file__, check), check=True, timeout=600)


@pytest.mark.parametrize("function", CASES)
def test_only_what_is_needed_is_exchanged_and_held(function, tmp_path):
    exchanges, share = CASES[function]
    model = bound(function, mesh=nn.Mesh(2, 1), dump_to=tmp_path)
    (graph,) = tmp_path.glob("*-partition.txt")
    assert re.findall("all_gather|all_to_all", graph.read_text()) == exchanges
    assert model.weight_bytes <= 1.4 * share * bound(function).weight_bytes


def test_on_one_process_the_code_is_the_plain_one():
    def plain(x, _):
        return nn.Linear(B)(nn.gelu(nn.Linear(A)(x)))

    assert_array_equal(bound(mlp, mesh=nn.Mesh.world())(X, TOKENS), bound(plain)(X, TOKENS))
    assert_array_equal(collective("all_reduce", "4x8", [[0]])(X[:4, :8])[0], X[:4, :8])
    assert "libmpi" not in Path("/proc/self/maps").read_text()


def test_a_bad_mesh_is_refused():
    with pytest.raises(ingot.UserError, match="a size of 48 can't be split among 5"):
        bound(mlp, mesh=nn.Mesh(5, 0))
    with pytest.raises(ingot.UserError, match="rank 2 of 2"):
        bound(mlp, mesh=nn.Mesh(2, 2))
    with pytest.raises(ingot.UserError, match="each process from 0 on once"):
        collective("all_reduce", "4x8", [[0, 2]])
    job = subprocess.run(
        mpirun(1, sys.executable, __file__, "too_few"), capture_output=True, check=False
    )
    assert b"start it with mpirun -n 2" in job.stderr


@pytest.mark.parametrize(
    "setting",
    [
        "PMI_SIZE=2",
        "MV2_COMM_WORLD_SIZE=2",
        "SLURM_STEP_NUM_TASKS=2",
        "SLURM_PROCID=1",
        "PMIX_RANK=0",
    ],
)
def test_another_launcher_is_refused_only_where_it_matters(setting, monkeypatch):
    name, value = setting.split("=")
    monkeypatch.setenv(name, value)
    exchange = collective("all_reduce", "4x8", [[0, 1]])
    for action in nn.Mesh.world, process_ids, lambda: exchange(X[:4, :8]):
        with pytest.raises(ingot.UserError, match=f"needs Open MPI's mpirun.*{name}"):
            action()
    assert process_ids(1, 1) == (0, 0)
    assert bound(mlp)(X, TOKENS).shape == X.shape


@pytest.mark.parametrize(
    "settings", ["SLURM_NTASKS=8 SLURM_PROCID=0", "SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0"]
)
def test_a_lone_process_may_come_from_any_launcher(settings, monkeypatch):
    for setting in settings.split():
        monkeypatch.setenv(*setting.split("="))
    assert nn.Mesh.world() == (1, 0)


def test_groups_must_fit_the_counts_that_the_module_gives():
    groups = "replica_groups = dense<[[0, 1, 2]]> : tensor<1x3xi64>"
    with pytest.raises(ingot.UserError, match="doesn't fit 2 replicas of 2 partitions"):
        exchange_on_grid("all_gather", f"all_gather_dim = 0, {groups}", 6)


def check_too_few():
    bound(mlp, mesh=nn.Mesh(2, 0))(X, TOKENS)


if __name__ == "__main__":
    globals()[f"check_{sys.argv[1]}"]()
