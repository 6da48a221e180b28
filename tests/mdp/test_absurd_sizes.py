"""Requests that could never be met are refused as bad input, in a process with little memory."""

import gzip
import json
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")

CAP = 2_000_000_000
REQUESTS = {
    "MDP.from_pairs([0], [0], [0], coo_array((1, 10**12)))": "the limit is",
    "MDP.from_pairs([0], [0], [0], coo_array((1, 10**8)))": "GB of memory",
    "MDP.from_pairs([10**15], [0], [0], [[1]])": "found 1000000000000000",
    "MDP.from_pairs([1e30], [0], [0], [[1]])": "found 1e+30",
    "MDP.from_pairs([0], [10**15], [0], [[1]])": "the limit is",
    "MDP.from_arrays(coo_array((10**6, 10**3, 10**6)), 0)": "GB of memory",
    "MDP.from_arrays(np.broadcast_to(0.0, (10**6, 2, 10**6)), 0)": "the limit is",
    "MDP.from_function(lambda s, a: [(1, s + 1, 0)], 'a', 0, max_states=10**5)": "goes on",
    "MDP.from_function(lambda s, a: [(1, s + 100 * a, 0)], 'a', '')": "goes on",
    "MDP.from_function(lambda s, a: repeat((0.1, 0, 0)), 'a', 0)": "1,000,000 outcomes",
    "MDP.from_function(lambda s, a: [(1, 0, 0)], count(), 0)": "1,000,000 actions",
    "MDP.from_function(lambda s, a: [(1, 0, 0)] * 10**5, range(10**6), 0, max_states=9)": "goes on",
    "MDP.from_map(('.' * 4000 + '\\n') * 4000)": "GB of memory",
    "MDP.read('bomb.npz')": "GB of memory",
    "MDP.read('liar.npz')": "liar.npz cannot be read",
    "MDP.read('bomb.csv.gz')": "200 times its size",
    "evaluate_policy('star-grid', 'liar.npy')": "liar.npy cannot be read",
    "evaluate_policy('star-grid', 'steps.csv', horizon=10**7)": "GB of memory",
    "solve('deep-sea-1000000000000')": "from 1 to 2,000",
    "solve('star-grid', horizon=10**12)": "from 1 to 10,000,000",
    "solve('star-grid', horizon=10**7)": "GB of memory",
    "solve('star-grid', monte_carlo=10**12)": "from 2 to 100,000,000",
    "explore('river-swim', episodes=10**12)": "the limit is",
    "explore('river-swim', seeds=10**12)": "from 1 to 100,000",
    "explore('river-swim', horizon=10**7)": "shorten the horizon",
    "gradients('river-swim', episodes=10**12)": "from 2 to",
}
PROGRAM = f"""
import json, resource, sys
from itertools import count, repeat
import numpy as np
from scipy.sparse import coo_array
from upslope import MDP, InputError, evaluate_policy, explore, gradients, solve

resource.setrlimit(resource.RLIMIT_DATA, ({CAP}, {CAP}))
for request in json.loads(sys.argv[1]):
    try:
        eval(request)
    except InputError as error:
        print(json.dumps([request, str(error)]), flush=True)
wide = solve(MDP.from_pairs([0], [10**8 - 1], [1], [[1]]), 0.5)
print(json.dumps(["wide", [wide.to_dict()["policy"], wide.to_frame()["action"][0]]]))
"""


def write_files(folder):
    with (folder / "liar.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**5,) * 3}
        np.lib.format.write_array_header_1_0(file, header)
    for name, claimed in ("liar.npz", None), ("bomb.npz", 2 * CAP):
        with zipfile.ZipFile(folder / name, "w") as archive:
            archive.write(folder / "liar.npy", "P.npy")
            archive.filelist[0].file_size = claimed or archive.filelist[0].file_size
    rows = gzip.compress(b"a,go,a,1,1\n" * 100_000)
    top = gzip.compress(b"state,action,next_state,probability,reward\n")
    (folder / "bomb.csv.gz").write_bytes(top + rows * 400)
    (folder / "steps.csv").write_text('step,state,action\n0,"1,1",up\n')


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("absurd")
    write_files(folder)
    command = [sys.executable, "-c", PROGRAM, json.dumps(list(REQUESTS))]
    # Each library's threads count against the cap, so their number must not follow the machine's.
    threads = dict.fromkeys(
        ["OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS", "NUMBA_NUM_THREADS"], "1"
    )
    done = subprocess.run(
        command, cwd=folder, env=os.environ | threads, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return dict(map(json.loads, done.stdout.splitlines()))


def test_each_is_refused_with_its_cause(answers):
    missed = {
        request: answers.get(request)
        for request, cause in REQUESTS.items()
        if cause not in answers.get(request, "")
    }
    assert missed == {}
    assert answers["wide"] == [{"0": "99999999"}, "99999999"]
