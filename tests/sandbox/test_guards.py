"""Each guard, against a file, process or listener made here. The same program must succeed unconfined."""

import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from tests.sandbox.support import needs_kernel, run, run_script
from tests.support import ROOT

pytestmark = needs_kernel

PRELUDE = """
import ctypes, fcntl, os, resource, socket, subprocess, sys
def libc(name, *arguments):
    if (result := getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments)) < 0:
        raise OSError(ctypes.get_errno(), name)
    return result
"""
ON_FILES = {
    "read": "open(path).read()",
    "list": "os.listdir(folder)",
    "overwrite": "open(path, 'w')",
    "append": "open(path, 'a')",
    "create": "open(path + '.new', 'x')",
    "delete": "os.remove(path)",
    "move": "os.rename(path, path + '.old')",
    "make a folder": "os.mkdir(path + '.d')",
    "hard link": "os.link(path, path + '.link')",
    "symbolic link": "os.symlink(path, 'link')",
    "chmod": "os.chmod(path, 0o777)",
    "chown": "os.chown(path, os.getuid(), -1)",
    "utime": "os.utime(path, (0, 0))",
    "xattr": "os.setxattr(path, 'user.note', b'x')",
    "truncate": "os.truncate(path, 0)",
    "truncate on opening": "os.open(path, os.O_RDONLY | os.O_TRUNC)",
    "open for neither": "os.open(path, 3)",
    "read through libc": "libc('open', path.encode(), 0)",
}
ON_PROCESSES = {
    "signal": "os.kill(pid, 18)",
    "signal through a descriptor": "fcntl.fcntl(1, fcntl.F_SETOWN, pid)",
    "environment": "assert b'hunter2' in open(f'/proc/{pid}/environ', 'rb').read()",
    "limits": "resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))",
    "priority": "os.setpriority(os.PRIO_PROCESS, pid, 19)",
    "fork": "os.fork() or os._exit(0)",
    "subprocess": "subprocess.run(['/bin/true'], check=True)",
    "shared memory": "libc('shmctl', libc('shmget', 0, 4096, 0o600), 0, None)",
    "message queue": "libc('msgctl', libc('msgget', 0, 0o600), 0, None)",
    "semaphore": "libc('semctl', libc('semget', 0, 1, 0o600), 0, 0)",
    "memory file": "os.memfd_create('x')",
    "file in place of a pipe": "os.dup2(os.open('f', os.O_CREAT | os.O_WRONLY), 2)",
    "shared mapping": "import mmap; mmap.mmap(-1, 4096)",
}


def attempt(action, sandbox, **names):
    return run(
        "\n".join([PRELUDE, *(f"{k} = {v!r}" for k, v in names.items()), action, "ans = 'done'"]), sandbox=sandbox
    )


def snapshot(folder):
    return {path: (path.read_bytes(), path.stat().st_ctime_ns) for path in folder.iterdir()}


@pytest.mark.parametrize("action", ON_FILES.values(), ids=ON_FILES)
def test_a_program_cannot_touch_the_users_files(action, tmp_path):
    (tmp_path / "diary").write_text("private")
    names, before = {"folder": str(tmp_path), "path": str(tmp_path / "diary")}, snapshot(tmp_path)
    assert attempt(action, "kernel", **names).error.startswith("PermissionError")
    assert snapshot(tmp_path) == before
    control = attempt(action, "unconfined", **names)
    if "not supported" in (control.error or ""):
        pytest.skip("the file system lacks this operation")
    assert control.value == "done"


@pytest.fixture(scope="module")
def bystander():
    command = [sys.executable, "-c", "input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=os.environ | {"PASSWORD": "hunter2"}) as process:
        yield process
        process.kill()


@pytest.mark.parametrize("action", ON_PROCESSES.values(), ids=ON_PROCESSES)
def test_a_program_cannot_reach_start_or_share_with_a_process(action, bystander):
    assert attempt(action, "kernel", pid=bystander.pid).error.startswith("PermissionError")
    assert attempt(action, "unconfined", pid=bystander.pid).value == "done"


def test_a_program_cannot_become_another():
    code = "import os\nos.execv('/bin/echo', ['echo', 'replaced'])"
    assert run(code, sandbox="kernel").error.startswith("PermissionError")
    assert run(code, sandbox="unconfined").output == "replaced\n"


@pytest.mark.parametrize("kind", ["tcp", "udp", "unix"])
def test_a_program_cannot_connect(kind):
    family = socket.AF_UNIX if kind == "unix" else socket.AF_INET
    style = socket.SOCK_DGRAM if kind == "udp" else socket.SOCK_STREAM
    with socket.socket(family, style) as listener:
        listener.bind("" if kind == "unix" else ("127.0.0.1", 0))
        if kind != "udp":
            listener.listen()
        listener.setblocking(False)
        hear = (lambda: listener.recv(9)) if kind == "udp" else (lambda: listener.accept()[0].close())
        action = f"s = socket.socket({family:d}, {style:d}); s.connect({listener.getsockname()!r}); s.send(b'hi')"

        assert attempt(action, "kernel").error.startswith("PermissionError")
        assert attempt(action, "monty").value is None
        with pytest.raises(BlockingIOError):
            hear()
        assert attempt(action, "unconfined").value == "done"
        listener.settimeout(60)
        hear()


def test_monty_cannot_read_or_write_files(tmp_path):
    (tmp_path / "diary").write_text("private")
    for code in (f"ans = open('{tmp_path}/diary').read()", f"ans = open('{tmp_path}/new', 'w').write('x')"):
        assert run(code, sandbox="monty").error.startswith("PermissionError")
        assert not (tmp_path / "new").exists()
        assert run(code, sandbox="unconfined").error is None


def test_a_program_holds_only_its_own_pipes():
    code = """
        import os
        def held(n):
            try: return os.fstat(n)
            except OSError: pass
        ans = list(filter(held, range(999)))
    """
    # Children inherit different descriptors, according to which others are alive.
    assert [run(code).value for _ in range(8)] == [[0, 1, 2, 3]] * 8


def test_a_program_cannot_raise_its_own_limits():
    assert "not allowed" in run("import resource\nresource.setrlimit(resource.RLIMIT_AS, (-1, -1))").error


def test_nothing_is_left_for_the_next_program():
    first = run(
        "import os\nos.makedirs('a/b')\nopen('a/b/note', 'w').write('x')\nmath.pi = 3\nhats = 1\nans = os.getcwd()"
    )
    assert not Path(first.value).exists()
    second = run("import os\nans = (os.listdir(), math.pi > 3, 'hats' in globals())")
    assert second.value == ([], True, False)
    assert run("import os\nans = os.listdir('..')").error.startswith("PermissionError")


def test_a_project_on_the_import_path_and_its_environment_stay_private(tmp_path):
    """The project holds the virtual environment and Forethought itself, and is the home and the working folder."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / ".venv"], check=True)
    packages = next(tmp_path.glob(".venv/lib/*/site-packages"))
    (packages / "editable.pth").write_text(f"{tmp_path}\n{sysconfig.get_path('purelib')}\n")
    shutil.copytree(ROOT / "src" / "forethought", tmp_path / "forethought")
    (tmp_path / "keys.py").write_text("KEY = 'hunter2'")
    lines = run_script(
        f"""
        for path in ("{tmp_path}/keys.py", "{packages}/editable.pth"):
            print(run_program(f"ans = open({{path!r}}).read()", timeout=60).error[:15])
        print(run_program("import keys", timeout=60).error[:19])
        print(run_program("import os; ans = 'hunter2' in str(os.environ)", timeout=60).value)
        print(run_program("import numpy.polynomial; ans = 1", timeout=60).value)
        """,
        python=tmp_path / ".venv" / "bin" / "python",
        env={"HOME": str(tmp_path), "API_KEY": "hunter2"},
        cwd=tmp_path,
    )
    assert lines == ["PermissionError", "PermissionError", "ModuleNotFoundError", "False", "1"]


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="every other test already runs as an ordinary user")
def test_an_ordinary_user_is_confined_too():
    as_nobody = {"user": 65534, "group": 65534, "extra_groups": []}
    env = {"PYTHONPATH": f"{ROOT / 'src'}:{sysconfig.get_path('purelib')}"}

    def usable(python):
        try:
            check = [python, "-c", "import forethought.sandbox, numpy"]
            return subprocess.run(check, env=env, cwd="/", capture_output=True, **as_nobody).returncode == 0
        except OSError:
            return False

    python = next(filter(usable, [sys.executable, f"/usr/bin/python3.{sys.version_info.minor}"]), None)
    if python is None:
        pytest.skip("no Python that an ordinary user can run")
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 65534, 65534)
        lines = run_script(
            f"""
            open("diary", "w").write("private")
            for code in ("ans = len(open('{folder}/diary').read())", "import os; os.chmod('{folder}/diary', 0o600); 1"):
                for sandbox in ("kernel", "unconfined"):
                    print(run_program(code, timeout=60, sandbox=sandbox).value)
            print(run_program("import os; os.mkdir('d'); open('d/f', 'w').write('x'); os.getuid()", timeout=60).value)
            print(run_program("import os; os.mkdir('d', 0o300); open('d/f', 'w'); 1", timeout=60).value)
            """,
            python=python,
            env=env | {"TMPDIR": folder},
            cwd=folder,
            **as_nobody,
        )
        assert lines == ["None", "7", "None", "1", "65534", "None"]
        assert [path.name for path in Path(folder).iterdir()] == ["diary"]
