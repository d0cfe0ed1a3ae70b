"""Saved points: their format, and what one from a stranger may do."""

from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from forethought import InputError, Reasoner, optimize
from forethought.cli import app
from forethought.config import resolve
from forethought.optimizer.changes import inspect_point
from forethought.optimizer.plan import PRESETS
from forethought.workflows.saved import Demonstration, SavedWorkflow, Setup
from tests.backends.faulty_server import FaultyServer
from tests.support import ScriptedModel
from tests.workflows import sums


def point(**values):
    Path("Point.yaml").write_text(
        yaml.safe_dump({"format": "forethought-workflow", "version": 1, "workflow": "model-solve", **values})
    )
    return "Point.yaml"


@pytest.fixture
def server():
    running = FaultyServer(script=lambda body, index: ["The answer is 4."])
    yield running
    running.close()


@given(st.text(), st.text(" \n\t:#-'\"\\\x85\u2028é1"))
def test_any_demonstration_survives_being_saved(prompt, reply):
    saved = SavedWorkflow(
        workflow="w", steps={"no": Setup(demonstrations=(Demonstration(prompt=prompt, reply=reply),))}
    )
    assert SavedWorkflow.model_validate(yaml.safe_load(saved.to_yaml())) == saved


def test_a_point_sets_style_demonstrations_and_sampling_and_flags_override_the_shared_ones():
    solve = {"reasoning": "plan", "demonstrations": [{"prompt": "1 + 1?", "reply": "The answer is 2."}]}
    path = point(settings={"max_tokens": 77, "temperature": 0.1}, steps={"model": {"skip": True}, "solve": solve})
    model = ScriptedModel(["Add them up.", "The answer is 4."])
    with Reasoner(model, strategy=path, temperature=0.5) as reasoner:
        assert reasoner.solve("2 + 2?").value == "4"
    plan, final = model.requests
    assert "plan" in plan.prompt.messages[-1].content
    assert final.prompt.messages[1].content == "The answer is 2."
    assert "Add them up." in final.prompt.messages[-1].content
    assert (final.sampling.max_tokens, final.sampling.temperature) == (77, 0.5)


@pytest.mark.parametrize("choice", PRESETS["heavy"].strategies, ids=str)
def test_every_strategy_that_the_optimiser_tries_works_as_a_step(choice):
    def script(request):
        return "ans = 4\n" if "```" in request.prompt.prefix else "The answer is 4."

    settings = {"strategy": choice} if isinstance(choice, str) else choice
    with Reasoner(ScriptedModel(script), strategy=point(steps={"solve": {"settings": settings}})) as reasoner:
        assert reasoner.solve("2 + 2?").value == "4"


def test_code_runs_only_with_consent_and_inspecting_runs_none():
    sums.workflow_file("import forethought", "import forethought, pathlib\npathlib.Path('ran').touch()")
    path = point(workflow="flow.py")
    with pytest.raises(InputError, match=r"would run the Python file .*flow.py.*--trust-workflow"):
        Reasoner(sums.model(), strategy=path)
    assert [need["trusted"] for need in inspect_point(path).needs] == [False]
    assert not Path("ran").exists()
    with Reasoner(sums.model(), strategy=path, trust_workflow=True) as reasoner:
        assert reasoner.solve("What is 3 + 1?").value == "4"
    assert Path("ran").exists()


@pytest.mark.usefixtures("no_picture")
def test_optimising_trusts_that_very_file_and_no_edit_or_copy_of_it():
    path = optimize(sums.workflow_file(), sums.model(), trials=1).frontier[0]["path"]
    Reasoner(sums.model(), strategy=path).close()
    sums.workflow_file(name="copy.py")
    sums.workflow_file("Add them.", "Add them up.")
    for untrusted in (path, point(workflow="copy.py")):
        with pytest.raises(InputError, match="would run the Python file"):
            Reasoner(sums.model(), strategy=untrusted)
    with Reasoner(sums.model(), strategy=path, trust_workflow=True) as reasoner:
        assert any("has changed since" in note for note in reasoner.notes)


@pytest.mark.parametrize("where", ["settings", "step"])
def test_no_key_or_question_goes_to_a_points_server_without_consent(server, monkeypatch, where):
    monkeypatch.setenv("MY_KEY", "made-up-for-this-test")
    remote = {"model": "m", "base_url": server.url, "api_key_env": "MY_KEY"}
    path = point(settings=remote) if where == "settings" else point(steps={"solve": {"settings": remote}})
    main = None if where == "settings" else ScriptedModel(["x"])
    with pytest.raises(InputError, match=f"the key in 'MY_KEY' to '{server.url}'"):
        Reasoner(main, strategy=path)
    assert not server.bodies
    with Reasoner(main, strategy=path, trust_workflow=True) as reasoner:
        assert reasoner.solve("2 + 2?").value == "4"
    assert server.headers[0]["authorization"] == "Bearer made-up-for-this-test"


def test_naming_the_server_is_consent_for_it_but_not_for_another_key(server):
    assert resolve({"strategy": point(settings={"model": "m", "base_url": server.url}), "base_url": server.url})
    path = point(steps={"solve": {"settings": {"api_key_env": "OTHER_SECRET"}}})
    with pytest.raises(InputError, match="OTHER_SECRET"):
        Reasoner("m", strategy=path, base_url=server.url)


def test_a_step_on_another_server_does_not_get_the_main_key(server, monkeypatch):
    monkeypatch.setenv("MY_KEY", "made-up-for-this-test")
    path = point(steps={"solve": {"settings": {"base_url": f"{server.url}/other"}}})
    with Reasoner("m", strategy=path, base_url=server.url, api_key_env="MY_KEY", trust_workflow=True) as reasoner:
        reasoner.solve("2 + 2?")
    assert ["made-up" in headers.get("authorization", "") for headers in server.headers] == [True, False]


@pytest.mark.parametrize(
    "settings",
    [
        {"sandbox": "unconfined"},
        {"exemplars": "a.csv"},
        {"store": "x"},
        {"trust_workflow": 1},
        {"strategy": "a.py"},
        {"policy": "a.py"},
        {"policy": "os:system"},
        {"allocator": "a.py"},
        {"signal": "a.py"},
        {"cheap": "a.yaml"},
    ],
)
def test_even_a_trusted_point_names_no_file_and_opens_no_sandbox(settings):
    for values in ({"settings": settings}, {"steps": {"solve": {"settings": settings}}}):
        with pytest.raises(InputError, match="cannot set"):
            resolve({"strategy": point(**values), "trust_workflow": True})


@pytest.mark.parametrize("line", ["strategy: flow.py", "trust_workflow: true"])
def test_a_settings_file_cannot_give_consent(line):
    Path("settings.yaml").write_text(line)
    with pytest.raises(InputError, match="Give that as a flag"):
        resolve({"config": "settings.yaml"})


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"version": 3}, "Upgrade"),
        ({"format": None}, "not a saved workflow"),
        ({"steps": {"solve": {"reasoning": "hard"}}}, "wrong at steps.solve.reasoning"),
        ({"steps": {"solv": {}}}, "has a step 'solv'"),
        ({"steps": {"solve": {"skip": True}}}, "not optional"),
        ({"steps": {"solve": {"settings": {"strategy": "model-solve"}}}}, "cannot be a step"),
        ({"workflow": "gone.py"}, "no workflow file"),
        ({"workflow": "mine (no file)"}, "needs the code"),
    ],
)
def test_a_wrong_point_is_named(values, message):
    with pytest.raises(InputError, match=message):
        Reasoner(ScriptedModel([]), strategy=point(**values))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_point_may_be_saved_again_by_a_windows_editor(encoding):
    path = Path(point(steps={"solve": {"demonstrations": [{"prompt": "é\nà", "reply": 2}]}}))
    clean = inspect_point(path).to_dict()
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    assert inspect_point(path).to_dict() == clean


def test_aliases_cannot_make_a_small_point_a_huge_one():
    step = {"demonstrations": [{"prompt": "1 + 1?", "reply": "2"}] * 500}
    with pytest.raises(InputError, match="aliases make it far larger"):
        inspect_point(Path(point(steps={f"step {n}": step for n in range(500)})))


def test_inspecting_shows_the_settings_that_all_steps_share():
    shared = {"model": "someone/huge", "min_branches": 4096, "base_url": "http://me:secret@localhost:9/v1"}
    shown = CliRunner().invoke(app, ["inspect", point(settings=shared)]).stdout
    assert "Settings: base_url http://localhost:9/v1, min_branches 4096, model someone/huge" in shown
