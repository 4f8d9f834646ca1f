from __future__ import annotations

from lorimer import chat
from lorimer.hooks import AfterModel, Context, Outcome

CONTENT = "NO CHANGES"
CRITIC = (
    "You check an answer to a task. Work through it, and name each real fault and how to fix it. "
    f"If it has none, reply with {CONTENT} alone."
)
revisions = 0


def after_model(event: AfterModel, context: Context) -> Outcome | None:
    global revisions
    if event.tool_calls or revisions >= context.options["rounds"] or context.steps_left < 1:
        return None
    criticism = chat(f"The task:\n{context.input}\n\nThe answer:\n{event.content}", system=CRITIC).strip()
    if not criticism or criticism.upper().rstrip(".").endswith(CONTENT):
        return None
    revisions += 1
    return event.send_back(f"A review of that answer:\n{criticism}\n\nGive the whole answer again, improved.")
