import functools
import inspect
import json
import os
import runpy
import sys
from pathlib import Path

import lorimer
from rig import AGENT, GRADER, Case, requests, rows

TURNS = [{"role": "user", "content": "hello"}, {"role": "assistant", "content": "hi"}]


class Creating(Case):
    def test_a_function_that_cannot_be_imported_is_refused_and_nothing_is_left(self):
        def inner(question): ...

        support = self.module("support", AGENT + GRADER + "class Bot:\n    def run(self, question): ...")
        typed = {"__name__": "typed_at_a_prompt"}
        exec("def answer(question): ...", typed)
        for agent, words in [
            (lambda question: question, "it is a lambda"),
            (inner, "inside another function"),
            (typed["answer"], "%%writefile"),
            (functools.partial(support.answer), "not a plain function"),
            (support.Bot().run, "not a plain function"),
            ("support:answer", "not a function"),
        ]:
            with self.subTest(words):
                self.refused(words, agent=agent)
        self.refused("Move `score` to a file", agent=support.answer, grader=support.score)
        self.refused("not all of those are columns", agent=self.module("two", "def f(question, tone): ...").f)
        leaky = self.module("leaky", f"{AGENT}\nROWS = {json.dumps(rows(60), indent=1)}")
        self.refused("holds test tasks", agent=leaky.answer, tasks=leaky.ROWS)
        self.put("bot/__init__.py", AGENT)
        cases = self.module("bot.cases", f"ROWS = {rows(60)}")
        self.refused("bot/cases.py holds test tasks", agent=sys.modules["bot"].answer, tasks=cases.ROWS)
        self.refused("unknown variant `exactly`", prompt="Hi", grader="exactly")
        for tasks, words in [([], "is empty"), ({"a": [1]}, "type dict"), ([{"a": object()}], "tasks[0]")]:
            self.refused(words, prompt="Hi", tasks=tasks)
        self.assertFalse(os.path.exists("tuning"))

    def test_creating_again_keeps_edits_and_never_writes_over_one(self):
        answer, settings = self.module("support", AGENT).answer, Path("tuning/lorimer.toml")
        self.create(agent=answer, usd=1)
        self.create(agent=answer, usd=2)
        self.assertIn("usd = 2.0", settings.read_text())
        edited = settings.read_text() + "# mine\n"
        settings.write_text(edited)
        self.create(rows(20), agent=answer, usd=2)
        self.refused("has been edited", agent=answer, usd=3)
        self.assertEqual(settings.read_text(), edited)
        self.assertEqual(len(Path("tuning/tasks.jsonl").read_text().splitlines()), 20)
        self.assertEqual(Path("tuning/harness/support.py").read_text(), AGENT)
        self.put("other/lorimer.toml", "mine")
        self.refused("which `create` did not write", path="other", agent=answer)
        self.assertEqual(os.listdir("other"), ["lorimer.toml"])

    def test_named_fields_keep_their_types_and_come_the_same_way_through_load(self):
        source = "from client import *\nasync def answer(question, sizes, history, tone='calm'):\n"
        source += "    return ask(*history, said(repr((question, sizes, tone))))"
        tasks = [
            {
                **row,
                "question": f" {row['question']}\nsizes:\u00a0",
                "sizes": [1, 2.0],
                "history": TURNS,
                "tone": None,
            }
            for row in rows(12)
        ]
        project, start = self.create(tasks, agent=self.module("support", source).answer), len(requests())
        self.assertEqual(project.eval(limit=1).errored, 0)
        [evaluated] = requests()[start:]
        *history, last = json.loads(evaluated)["messages"]
        task = next(it for it in tasks if last["content"] == repr((it["question"], [1, 2.0], "calm")))
        self.assertEqual(history, TURNS)
        with lorimer.load(project.bundle("shipped")) as agent:
            agent(question=task["question"], history=TURNS, sizes=[1, 2.0])
            agent(task)
            self.assertEqual(requests()[start:], [evaluated] * 3)
            with self.assertRaisesRegex(lorimer.InputError, "sizs"):
                agent(question="a", history=[], sizs=[])
            with self.assertRaisesRegex(lorimer.AgentError, "takes named fields"):
                agent("plain text")
        project.bundle("shipped")
        self.assertEqual(project.show().run, "eval-1")
        self.put("changed/learned.json", "{}")
        self.assertRaisesRegex(lorimer.InputError, "another bundle", project.bundle, "changed")
        self.put("new.jsonl", json.dumps(task))
        lorimer.Project("shipped", quiet=True).command("run", tasks="new.jsonl")
        self.assertEqual(requests()[start:], [evaluated] * 4)

    def test_a_conversation_reaches_a_function_whole_or_as_its_history(self):
        tasks = [
            {"messages": [*TURNS, {"role": "user", "content": it["question"]}], "answer": "a"}
            for it in rows(12)
        ]
        source = "from client import *\ndef whole(messages):\n    return ask(*messages)\n"
        source += "def apart(question, history):\n    return ask(*history, said(question))"
        support = self.module("support", source)
        for function in (support.whole, support.apart):
            project, start = (
                self.create(tasks, function.__name__, agent=function, target="answer"),
                len(requests()),
            )
            project.eval(limit=1)
            sent = json.loads(requests()[start])["messages"]
            self.assertIn(sent, [task["messages"] for task in tasks])
            with lorimer.load(project.path) as agent:
                agent(sent)
            self.assertEqual(requests()[start:], [requests()[start]] * 2)

    def test_graders_of_every_usual_shape_get_the_agents_output(self):
        source = """
import types
async def by_place(got, wanted): print("noise"); return (got, wanted) == ("unsure", "lost")
def shadowing(answer, expected): return {"score": (answer, expected) == ("unsure", "lost")}
def like_dspy(example, prediction, trace=None):
    return types.SimpleNamespace(score=(prediction, example["answer"]) == ("unsure", "lost"), feedback="f")
def like_gepa(data, response): return (response, data["answer"]) == ("unsure", "lost"), "feedback"
def by_column(question, output, answer):
    return float((output, answer) == ("unsure", "lost") and "order" in question)
def truth_first(y_true, y_pred): return (y_pred, y_true) == ("unsure", "lost")
def ragged(output, hint): return hint in (None, "look")
def unclear(answer, other): return answer == other
"""
        scoring = self.module("scoring", source)
        self.put("tasks.csv", "question,answer\n" + "".join(f"order {12 * n + 1},lost\n" for n in range(12)))
        for name in ("by_place", "shadowing", "like_dspy", "like_gepa", "by_column", "truth_first"):
            with self.subTest(name):
                project = self.create("tasks.csv", prompt="Hi", grader=getattr(scoring, name))
                self.assertEqual(project.eval(limit=1).score, 1)
        ragged = [{**rows(1)[0], "question": "the only one", "hint": "look"}, *rows(6)]
        project = self.create(ragged, "ragged", prompt="Hi", grader=scoring.ragged, input="question")
        self.assertEqual(project.eval().score, 1)
        self.refused("what each of the parameters", tasks="tasks.csv", prompt="Hi", grader=scoring.unclear)

        sources = runpy.run_path("tuning/grader/lorimer_grader.py")["sources"]
        # For each parameter in order: the output, the target, the input, the row, or its column.
        for parameters, columns, expected in [
            ("question, answer, expected", "question answer", "cot"),
            ("answer, truth", "question answer", "ot"),
            ("answer, label", "question answer", "ot"),
            ("answer, label", "text label", "oc"),
            ("category, expected", "text category", "ot"),
            ("prediction, output", "instruction output", "oc"),
            ("output, target", "instruction output", "ot"),
            ("data, response", "question response", "ro"),
            ("reference, candidate", "text", "to"),
            ("expected_output, actual", "text", "to"),
            ("label, predicted_label", "text", "to"),
            ("pred, gold", "text", "ot"),
            ("gold, pred, pred_name=None, strip_output=True", "text", "ro"),
            ("reply, ground_truth=None", "text", "ot"),
            ("text", "question", "o"),
            ("question, output", "text", "io"),
            ("output, state", "text state", "oc"),
            ("query, target", "text", None),
            ("a, b", "text", None),
            ("question, answer", "question answer", None),
            ("output, prediction", "text", None),
            ("output, other", "instruction output", None),
            ("output, target, other", "text", None),
            ("", "text", None),
        ]:
            with self.subTest(parameters):
                function = eval(f"lambda {parameters}: 0")
                if expected is None:
                    self.assertRaises(TypeError, sources, function, columns.split())
                    continue
                found = sources(function, columns.split())
                names = [name for name in inspect.signature(function).parameters if name in found]
                self.assertEqual("".join((found[name] or "column")[0] for name in names), expected)

    def test_a_grader_in_the_agents_package_is_hidden_and_their_shared_module_is_not(self):
        sys.path.insert(0, str(self.folder / "src"))
        self.put("src/shop/__init__.py", "")
        self.put("src/shop/text.py", "def tidy(text): return text.strip()")
        self.put(
            "src/shop/scoring.py",
            "from shop.text import tidy\ndef score(output): return tidy(output) == 'hi a'",
        )
        self.put("prompts/greeting.txt", "hi")
        agent = "import os\nfrom shop.text import tidy\ndef answer(task):\n"
        agent += "    assert 'scoring.py' not in os.listdir(os.path.dirname(__file__))\n"
        self.put(
            "src/shop/agent.py",
            agent + "    return open('prompts/greeting.txt').read() + ' ' + tidy(task)[0]",
        )
        from shop.agent import answer
        from shop.scoring import score

        project = self.create([f"a task {n}" for n in range(12)], agent=answer, grader=score)
        self.assertEqual(project.eval(limit=1).score, 1)
        checks = {check.name: check.message for check in project.check().checks}
        self.assertIn('it answered "hi a"', checks["agent"])
