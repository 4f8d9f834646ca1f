"""Why tasks fail, and a person's review of their grades."""

import re

from playwright.sync_api import expect
from reading import arrives, follow, says, section


def failures(page):
    arrives(page, "The harness scores")
    causes = section(page, "Failures").locator("tbody tr")
    names = [
        "Wrong",
        "Right but for its form",
        "Empty",
        "Cut off",
        "Refused",
        "Out of steps",
        "Crashed",
        "Outage",
    ]
    expect(causes.locator("td:first-child")).to_have_text(names)
    follow(causes.first, "3")
    arrives(page, "Tasks")
    rows = page.locator(".grid tbody tr")
    expect(rows).to_have_count(3)
    says(rows.filter(has_text="wrong 3"), "Target: no", "yes", 'Expected "no", got "yes"')
    follow(page.get_by_role("navigation", name="Failures"), "refused")
    expect(rows).to_have_text([re.compile("refuse 8.*refused")])
    follow(page, "Clear the filter")
    expect(rows).to_have_count(12)
    arrives(page, "Tasks")
    page.keyboard.press("/")
    page.keyboard.type("spelt as")
    expect(rows).to_have_text([re.compile("form 5.*right but for its form")])
    for title, figure, tasks, filtered in [
        ("Confusions", "2", 2, "Target is yes"),
        ("Recall by label", "6", 6, "Target is yes"),
        ("By group", "33.3%", 6, "In group early"),
    ]:
        follow(page, "Overview")
        follow(section(page, title), figure)
        says(page.locator(".answers"), filtered)
        expect(rows).to_have_count(tasks)


def review(page):
    follow(section(page, "Failures"), "3")
    follow(page, "Review the grades")
    arrives(page, "Review")
    place, note = page.get_by_role("navigation", name="Rollouts"), page.get_by_label("Note")
    pressed = page.locator("[aria-pressed=true]")
    says(place, "1 of 3")
    says(page.locator(".review"), "wrong ", "Expected", "Editors can read your note")
    page.keyboard.press("x")
    page.keyboard.press("e")
    # Typing sets off no shortcut, and goes on undisturbed when the mark reaches the archive.
    page.keyboard.type("just fix <b>it</b>, yes", delay=80)
    page.keyboard.press("Escape")
    arrives(page, "Review")
    page.keyboard.press("j")
    says(place, "2 of 3")
    expect(pressed).to_have_count(0)
    expect(note).to_have_value("")
    for key in "xy":
        page.keyboard.press(key)
    says(pressed, "is right")
    page.keyboard.press("k")
    says(place, "1 of 3")
    page.reload()
    says(pressed, "this should pass")
    expect(note).to_have_value("just fix <b>it</b>, yes")
    says(page.locator(".facts"), "2 grades marked")
    # With no number, it opens at the first that has no mark.
    page.goto(page.url.split("?")[0] + "?cause=wrong")
    says(place, "3 of 3")
    # Keys wait for a page that is slow to come, and a note that is being typed outlives its page.
    held = []
    page.route("**/api/runs/**", lambda route: held.append(route))
    page.keyboard.type("kjxejoy")
    page.unroute("**/api/runs/**")
    expect(note).to_have_value("joy")
    says(place, "3 of 3")
    page.keyboard.type("!")
    page.reload()
    says(pressed, "this should pass")
    expect(note).to_have_value("joy!")
    task = page.locator(".review h2 code").inner_text()
    follow(page, "Its trace")
    follow(page, "Review its grade")
    says(place, "of 11")
    says(page.locator(".review h2").first, task)
