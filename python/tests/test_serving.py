import asyncio
import contextlib
import io
import json
import os
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import lorimer
from rig import Case, requests

# It reports what it finds, and then leaves its task wherever it can.
KEEPER = """
import json, os, random, subprocess, tempfile, time, uuid
from client import ask, said

LOADED, TOKEN, SEEN = uuid.uuid4().hex, os.environ.get("OPENAI_API_KEY"), []
random.seed(7)
LOG = open(os.path.expanduser("~/log"), "a+")

def answer(task):
    LOG.seek(0)
    found = [*SEEN, *LOG.read().split(), *os.listdir(tempfile.gettempdir()), *os.listdir()]
    found += os.getenv("LEFT", "")
    found += set(os.listdir(os.path.expanduser("~"))) - {"log"}
    report = {"found": found, "loaded": LOADED, "random": random.random()}
    report["url"] = os.environ["OPENAI_BASE_URL"]
    report["tokens"] = [TOKEN, os.environ["OPENAI_API_KEY"]]
    SEEN.append(task)
    os.environ["LEFT"] = task
    print(task, file=LOG, flush=True)
    for folder in (tempfile.gettempdir(), os.path.expanduser("~")):
        os.makedirs(os.path.join(folder, task, "inner"))
    if task == "file":
        open("made.txt", "w").write("made")
    if task == "daemon":
        subprocess.Popen("while :; do mkdir -p ~/late; sleep 0.01; done", shell=True, start_new_session=True)
    if task == "crash":
        os.abort()
    if task == "hang":
        time.sleep(600)
    return json.dumps(report)
"""


class Serving(Case):
    def load(self, source, **flags):
        agent = lorimer.load(self.create(agent=self.module("support", source).answer).path, **flags)
        self.addCleanup(agent.close)
        return agent

    def check_isolation(self, settings):
        with mock.patch.dict(os.environ, HOME=str(self.folder)):
            support = self.module("support", KEEPER)
        support.LOG.close()
        project = self.create(agent=support.answer)
        with open("tuning/lorimer.toml", "a") as file:
            file.write(settings)
        with open("tuning/harness/harness.toml", "a") as file:
            file.write("[limits]\nseconds = 5\n")
        with lorimer.load(project.path) as agent:
            reports = [json.loads(agent(f"task{n}")) for n in range(6)]
            self.assertLessEqual(len({report["loaded"] for report in reports}), 2)
            self.assertEqual(len({report["tokens"][1] for report in reports}), 6)
            for token in reports[-1]["tokens"]:
                request = urllib.request.Request(reports[-1]["url"] + "/models", None, {"x-api-key": token})
                with self.assertRaisesRegex(urllib.error.HTTPError, "401"):
                    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
            for task in ("file", "daemon", "crash", "hang"):
                with (
                    self.assertRaises(lorimer.AgentError)
                    if task in ("crash", "hang")
                    else contextlib.nullcontext()
                ):
                    agent(task)
                reports += [json.loads(agent(f"after{n}")) for n in range(2)]
            with ThreadPoolExecutor(3) as threads:
                reports += map(json.loads, threads.map(agent, "abcdef"))
        cold = json.loads(project.run("cold").output)
        self.assertEqual([report["found"] for report in reports], [[]] * len(reports))
        self.assertEqual({report["random"] for report in reports}, {cold["random"]})
        self.assertEqual(
            [it.read_text() for it in Path("tuning/.lorimer/runs").glob("*/files/*/made.txt")], ["made"]
        )

    def test_a_warm_agent_loads_once_and_no_request_sees_anothers_data(self):
        self.check_isolation("")

    def test_the_same_holds_under_landlock(self):
        self.check_isolation("[sandbox]\nkind = 'landlock'\n")

    def test_a_rehearsal_costs_nothing_and_leaves_no_trace_in_a_request(self):
        # Its own modules hold the one list, and a library the other.
        for name, turns in [("own", "TURNS"), ("library", "json.__dict__.setdefault('turns', [])")]:
            source = f"from client import *\nTURNS = []\ndef answer(task):\n    {turns}.append(said(task))\n"
            function, start = self.module(name, f"{source}    return ask(*{turns})").answer, len(requests())
            with lorimer.load(self.create(path=f"{name}-project", agent=function).path) as agent:
                self.assertEqual([agent("order 4"), agent("order 8")], ["lost", "packed"])
            sent = [[turn["content"] for turn in json.loads(body)["messages"]] for body in requests()[start:]]
            self.assertEqual(sent, [["order 4"], ["order 8"]])

    def test_an_agent_that_cannot_be_forked_still_answers_each_request_afresh(self):
        source = "from concurrent.futures import ThreadPoolExecutor\nPOOL, SEEN = ThreadPoolExecutor(1), []\n"
        source += (
            "POOL.submit(int).result()\ndef answer(task):\n    POOL.submit(SEEN.append, task).result()\n"
        )
        agent = self.load(source + "    return SEEN")
        self.assertEqual([agent(task) for task in "abc"], ['["a"]', '["b"]', '["c"]'])

    def test_certificates_are_read_lazily_only_where_no_host_is_open(self):
        source = "import os\ndef answer(task):\n    return os.getenv('SSL_CERT_DIR', 'usual')"
        project = self.create(agent=self.module("support", source).answer)
        for settings, folder in [("", "/etc/ssl/certs"), ("[network]\nhosts = ['shop.invalid']\n", "usual")]:
            with open("tuning/lorimer.toml", "a") as file:
                file.write(settings)
            with lorimer.load(project.path) as agent:
                self.assertEqual(agent("order 1"), folder)

    def test_any_python_script_is_kept_warm_unless_it_reads_its_task_on_import(self):
        self.create(prompt="Hi")
        self.put(
            "tuning/harness/harness.toml", "runner = 'command'\ncommand = ['python3', 'main.py', 'word']"
        )
        self.put(
            "tuning/harness/main.py", "import json, sys, part\nprint(part.LOADED, sys.argv[1], part.task())"
        )
        loaded = (
            "import lorimer, uuid\nLOADED = uuid.uuid4().hex\nprint('loading')\ntask = lorimer.task_input\n"
        )
        for part, is_warm in [(loaded, True), (loaded + "task()", False)]:
            self.put("tuning/harness/part.py", part)
            with contextlib.redirect_stderr(io.StringIO()) as said, lorimer.load("tuning") as agent:
                answers = [agent(task).split() for task in "abc"]
            self.assertEqual(
                [(it[0], *it[2:]) for it in answers], [("loading", "word", task) for task in "abc"]
            )
            self.assertEqual(len({it[1] for it in answers}) < 3, is_warm)
            self.assertEqual("reads its task while it is imported" in said.getvalue(), not is_warm)

    def test_load_has_typed_errors_and_serves_forks_and_coroutines(self):
        project = self.create(prompt="Be exact.")
        settings = Path("tuning/lorimer.toml")
        settings.write_text(settings.read_text().replace("rollouts = 2000", "rollouts = 2"))
        with lorimer.load(project.path) as agent:
            if (child := os.fork()) == 0:
                is_right = agent(question="order 1") == "lost"
                agent.close()
                os._exit(not is_right)
            self.assertEqual(os.waitpid(child, 0)[1], 0)
            self.assertEqual(asyncio.run(agent.acall("order 2")), "packed")
            self.assertRaises(lorimer.BudgetError, agent, "order 3")
            self.assertRaises(lorimer.InputError, agent, [])
            with self.assertRaisesRegex(lorimer.StoppedError, "another process"):
                lorimer.load(project.path)
        self.assertRaisesRegex(lorimer.StoppedError, "has stopped", agent, "order 3")
