"""The real Codex and Aider each edit a file through the scripted model. `make test-clients` installs and runs them."""

import json
import os
import socket
import subprocess

import pytest
from conftest import PATIENCE, ROOT
from scripted import AFTER_RESULTS, rule, thought, xml_call

CLIENTS = ROOT / ".cache/clients/bin"
BEFORE, AFTER = 'print("hello")\n', 'print("héllo, wörld")\n'
TASK = "Greet the world in greet.py."


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "greet.py").write_text(BEFORE)
    return folder


@pytest.fixture
def home(tmp_path):
    folder = tmp_path / "home"
    folder.mkdir()
    return folder


def run(client, *arguments, project, home, **variables):
    """The client finds no account or setting of the user's, and its proxy for any other host is a port that refuses."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
        env = {"PATH": f"{CLIENTS}:{os.defpath}", "HOME": str(home), "LANG": "C.UTF-8", **variables}
        env |= {"http_proxy": proxy, "https_proxy": proxy, "all_proxy": proxy, "no_proxy": "127.0.0.1"}
        command = [CLIENTS / client, *arguments]
        done = subprocess.run(command, cwd=project, env=env, input="", capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


PATCH = f"*** Begin Patch\n*** Update File: greet.py\n@@\n-{BEFORE}+{AFTER}*** End Patch"
CODEX_EDITS = {
    "shell": ([], xml_call("exec_command", {"cmd": f"apply_patch <<'EOF'\n{PATCH}\nEOF"})),
    "custom tool": (["--enable", "apply_patch_freeform"], xml_call("apply_patch", {"input": PATCH})),
}


@pytest.mark.parametrize("way", CODEX_EDITS)
def test_codex(scripted, project, home, way):
    flags, call = CODEX_EDITS[way]
    scripted.says(
        rule(thought("It applied.") + "The world is greeted.", after=AFTER_RESULTS), thought("A patch.") + call
    )
    (home / "config.toml").write_text(f"""
        model = "local"
        model_context_window = 32768
        model_provider = "gallop"
        check_for_update_on_startup = false
        [analytics]
        enabled = false
        [feedback]
        enabled = false
        [model_providers.gallop]
        name = "Gallop"
        base_url = "{scripted.url}/v1"
        wire_api = "responses"
    """)
    arguments = ["exec", "--skip-git-repo-check", "-s", "workspace-write", *flags, TASK]
    output = run("codex", *arguments, project=project, home=home, CODEX_HOME=str(home))
    assert (project / "greet.py").read_text() == AFTER, output
    assert "The world is greeted." in output and "Reconnecting" not in output


def test_aider(scripted, project, home):
    edit = f"greet.py\n```python\n<<<<<<< SEARCH\n{BEFORE}=======\n{AFTER}>>>>>>> REPLACE\n```"
    scripted.says(thought("One line changes.") + edit)
    # Without this, Aider asks the network about the model.
    metadata = home / "metadata.json"
    limits = {"max_input_tokens": 32768, "max_output_tokens": 4096, "litellm_provider": "openai", "mode": "chat"}
    metadata.write_text(json.dumps({"openai/local": limits}))
    model = ["--model", "openai/local", "--openai-api-base", f"{scripted.url}/v1", "--openai-api-key", "none"]
    quiet = ["--no-check-update", "--no-analytics", "--no-show-release-notes", "--no-show-model-warnings", "--no-git"]
    task = ["--edit-format", "diff", "--map-tokens", "0", "--yes-always", "--message", TASK, "greet.py"]
    arguments = [*model, "--model-metadata-file", metadata, *quiet, *task]
    output = run("aider", *arguments, project=project, home=home, LITELLM_LOCAL_MODEL_COST_MAP="True")
    assert (project / "greet.py").read_text() == AFTER, output
