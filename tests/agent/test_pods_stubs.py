import subprocess
import sys

from tests.support.commands import ROOT


def test_the_stubs_are_what_the_proto_file_generates(tmp_path):
    options = [
        "-Iservices",
        f"--python_out={tmp_path}",
        f"--pyi_out={tmp_path}",
        "probewatch/adapters/kubernetes/pods.proto",
    ]
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *options], cwd=ROOT, check=True)
    for stub in ("probewatch/adapters/kubernetes/pods_pb2.py", "probewatch/adapters/kubernetes/pods_pb2.pyi"):
        assert (ROOT / "services" / stub).read_text() == (tmp_path / stub).read_text()
