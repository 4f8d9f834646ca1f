"""A search, finished and under way."""

import os
import re
import subprocess
from pathlib import Path

from playwright.sync_api import expect
from reading import arrives, follow, says, section

DURATION = re.compile(r"· (\d+ ms|\d+\.\d s)")


def tour(page):
    verdict(page)
    candidate(page)
    traces(page)
    grid(page)
    theme(page)


def verdict(page):
    arrives(
        page, "Candidate 3 is better than the baseline, by 50.0 points on 16 held-out tasks, 2 trials each."
    )
    expect(page.get_by_role("img", name=re.compile(r"\+50.0, with a 95% interval from \+"))).to_be_visible()
    titles = [
        "What changed",
        "The bill",
        "Failures",
        "What a task takes",
        "Score against spend",
        "Frontier of score and cost",
        "Family tree",
    ]
    expect(page.locator("h2")).to_have_text(titles)
    expect(page.locator(".line.added")).to_have_text("2+know red. know green.")
    says(section(page, "The bill"), "Editor", "$")
    expect(section(page, "Score against spend").locator(".plot .point")).to_have_count(4)
    expect(page.locator(".family > .descent > li > .member a")).to_have_text(
        ["Baseline", "Candidate 1", "Candidate 3"]
    )


def candidate(page):
    follow(section(page, "Family tree"), "Candidate 4")
    says(section(page, "What became of it"), "It did not load", "tools")
    page.go_back()
    follow(section(page, "Family tree"), "Candidate 3")
    arrives(page, "Candidate 3 green")
    says(section(page, "Hypothesis"), "Green fails just as red did.")
    section(page, "What its editor read").locator("tr", has_text="summary.jsonl").locator("a").first.click()
    arrives(page, "The editor in iteration 2")
    says(page.locator("main"), "archive/summary.jsonl", "It has never heard of red.")
    page.go_back()
    expect(page.locator(".line ins")).to_have_text("know green.")
    says(section(page, "Search tasks won and lost").locator(".won h3"), "4 tasks")
    page.get_by_label("Against").select_option(label="Baseline")
    says(section(page, "Search tasks won and lost").locator(".won h3"), "9 tasks")
    expect(page.locator(".line.removed")).to_have_count(0)


def traces(page):
    follow(section(page, "Search tasks won and lost"), "green question")
    arrives(page, "Baseline and Candidate 3")
    expect(page.locator(".row.differs").first).to_be_focused()
    expect(page.locator(".row.current")).to_be_in_viewport()
    says(page.locator(".row.current .side").last, "know green")
    expect(page.locator(".row.current .side").first).not_to_contain_text("know green")
    page.keyboard.press("n")
    # The address names the step, so a reload comes back to it.
    page.reload()
    expect(page.locator(".row.current pre")).to_have_text(["no", "yes"])
    page.get_by_role("link", name="Open alone").last.click()
    expect(page.locator("h1")).to_have_text("Candidate 3")
    says(page.locator(".outcome").last, "passed", "4 calls", "tokens in", DURATION, "notes.txt")
    says(page.locator(".step.processor"), "system_note", "Be brief.")
    says(page.locator(".step.agent"), "checker")
    says(page.locator(".step.reply.nested"), "Be brief.")
    says(page.locator(".step.tool").first, "write", "notes.txt")


def grid(page):
    page.keyboard.press("2")
    arrives(page, "Tasks")
    tasks = page.locator(".grid tbody th > :first-child")
    expect(tasks).to_have_count(16)
    says(page.locator("tr.flaky"), "easy question 0", "flaky", "1/2")
    follow(page, "Baseline: passed 1/2 trials")
    expect(page.locator(".row.differs pre")).to_have_text(["no", "yes"])
    page.go_back()
    follow(page, "never solved")
    expect(tasks).to_have_text([re.compile("blue")] * 4)
    follow(page, re.compile("^all"))
    follow(page, "Mean")
    says(tasks.first, "blue")
    follow(page, "Mean")
    says(tasks.first, "easy")
    page.keyboard.press("/")
    page.keyboard.type("Question 1")
    expect(tasks).to_have_count(7)
    page.keyboard.type("3")
    expect(tasks).to_have_text(["red question 13"])
    page.reload()
    expect(tasks).to_have_text(["red question 13"])
    for key in ["j", "ArrowRight", "ArrowRight"]:
        page.keyboard.press(key)
    expect(page.get_by_role("link", name="Candidate 3: passed")).to_be_focused()
    page.keyboard.press("Enter")
    arrives(page, "Baseline and Candidate 3")
    page.locator(".facts a").click()
    arrives(page, "Task ")
    page.get_by_label("Baseline, trial 0").check()
    page.get_by_label("Baseline, trial 1").check()
    follow(page, "Compare their traces")
    says(page.locator(".tracebar"), "Every step is the same")


def theme(page):
    background = "getComputedStyle(document.documentElement).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light
    page.keyboard.press("t")
    assert page.evaluate(background) == light
    page.keyboard.press("?")
    says(page.get_by_role("dialog"), "Next and previous difference")


def live(page):
    arrives(page, "Nothing has been run")
    says(page.locator("main"), "lorimer optimize")
    page.evaluate("window.sameLoad = true")
    command = [os.environ["LORIMER"], "search", "--iterations", "1", "--candidates", "1"]
    with subprocess.Popen(command, env={**os.environ, "OPENAI_API_KEY": "none"}) as search:
        try:
            follow(page, "search-1")
            says(page.locator(".verdict"), "under way", "Candidate 1 leads")
            says(page.get_by_role("status"), "running")
            link = section(page, "Family tree").get_by_role("link", name="Candidate 1")
            link.focus()
        finally:
            Path("open").touch()
    assert search.returncode == 0
    arrives(page, "Candidate 1 is better than the baseline")
    expect(page.get_by_role("status")).to_be_empty()
    expect(link).to_be_focused()
    assert page.evaluate("window.sameLoad")
