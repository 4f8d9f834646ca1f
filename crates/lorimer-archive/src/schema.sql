-- Format 3, the first to be released. Hashes are 16-byte blobs. Columns named `json` hold the types of the same name in the source.

-- Files by content. A tree is a harness, or what a rollout left in its workspace.
CREATE TABLE blobs (id BLOB PRIMARY KEY, bytes BLOB NOT NULL);
CREATE TABLE trees (id BLOB PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE tasks (id BLOB PRIMARY KEY, input TEXT NOT NULL, target TEXT NOT NULL);

-- What every run shares: answered calls, executions, their grades, and learned memories.
CREATE TABLE calls (key BLOB PRIMARY KEY, owner BLOB NOT NULL, body TEXT NOT NULL, spend TEXT NOT NULL);
CREATE TABLE executions (
    id INTEGER PRIMARY KEY,
    key BLOB NOT NULL UNIQUE,
    json TEXT NOT NULL, -- without its trace, which is read far less often
    files BLOB, -- the files that it added or changed
    trace TEXT NOT NULL
);
CREATE TABLE grades (
    execution INTEGER NOT NULL,
    grader BLOB NOT NULL, -- the grader and the task's hidden part
    score REAL NOT NULL,
    feedback TEXT NOT NULL,
    PRIMARY KEY (execution, grader)
) WITHOUT ROWID;
CREATE TABLE memories (key BLOB PRIMARY KEY, json TEXT NOT NULL);

CREATE TABLE runs (
    id INTEGER PRIMARY KEY,
    key BLOB NOT NULL, -- all that makes two commands the same run
    project BLOB NOT NULL, -- its tasks, grader and model alone
    command TEXT NOT NULL,
    settings TEXT NOT NULL,
    started TEXT NOT NULL DEFAULT (datetime('now')),
    state TEXT,
    report TEXT
);
CREATE INDEX runs_by_key ON runs (key);

-- Each rollout that a run used, whether it paid for it or found it here.
CREATE TABLE results (
    id INTEGER PRIMARY KEY AUTOINCREMENT, -- never reused, so that a view can ask for what is new
    run INTEGER NOT NULL,
    harness BLOB NOT NULL,
    task BLOB NOT NULL,
    trial INTEGER NOT NULL,
    split TEXT NOT NULL,
    charged INTEGER NOT NULL,
    execution INTEGER, -- null after an outage
    score REAL, -- null after an outage or a grader's failure
    json TEXT NOT NULL,
    UNIQUE (run, harness, task, trial)
);
CREATE INDEX shortfalls ON results (run, harness) WHERE ifnull(score, 0) < 1;
CREATE TABLE iterations (run INTEGER NOT NULL, number INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (run, number));
CREATE TABLE candidates (run INTEGER NOT NULL, number INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (run, number));

-- The bill. A reservation is written before a call is sent and removed when it ends, so those left are lost calls.
CREATE TABLE reservations (id INTEGER PRIMARY KEY, run INTEGER NOT NULL, role TEXT NOT NULL, usd REAL NOT NULL);
CREATE TABLE spend (
    run INTEGER NOT NULL,
    account TEXT NOT NULL, -- a role, or `saved` for what the archive supplied
    usd REAL NOT NULL,
    calls INTEGER NOT NULL,
    input_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    unpriced_calls INTEGER NOT NULL,
    rollouts INTEGER NOT NULL,
    PRIMARY KEY (run, account)
) WITHOUT ROWID;

-- Each harness that has been measured on test tasks, with those tasks' hashes end to end.
CREATE TABLE test_uses (run INTEGER NOT NULL, harness BLOB NOT NULL, tasks BLOB NOT NULL, PRIMARY KEY (run, harness));
CREATE TABLE applications (id INTEGER PRIMARY KEY, folder TEXT NOT NULL, before BLOB NOT NULL, after BLOB NOT NULL);

-- The rounds of `evolve`. Round 0 holds the harness that it started from.
CREATE TABLE rounds (run INTEGER NOT NULL, number INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (run, number));

-- Trajectories from elsewhere, by content. They belong to the project, and editors may read them.
CREATE TABLE imports (id BLOB PRIMARY KEY, json TEXT NOT NULL);

-- Refining. Each step's trace is a row of `executions`, under the step's key.
CREATE TABLE refinements (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL,
    task BLOB NOT NULL,
    arm TEXT NOT NULL,
    recipe BLOB NOT NULL, -- all that shapes the work but the library, so that a later run can take it whole
    json TEXT NOT NULL,
    UNIQUE (run, task, arm)
);
CREATE INDEX refinements_by_recipe ON refinements (recipe);

CREATE TABLE library (
    number INTEGER PRIMARY KEY AUTOINCREMENT, -- never reused, so that a task can ask for what it began with
    shelf TEXT NOT NULL, -- empty for what lasts, or else the name of the one run that sees it
    domain TEXT NOT NULL,
    id TEXT NOT NULL,
    json TEXT NOT NULL,
    UNIQUE (shelf, id)
);

-- What the patcher did with each task of an `adapt`.
CREATE TABLE adaptations (run INTEGER NOT NULL, task BLOB NOT NULL, json TEXT NOT NULL, UNIQUE (run, task));

CREATE TABLE training_steps (run INTEGER NOT NULL, number INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (run, number));
-- For each call of a rollout, its tokens' log-probabilities under the weights that wrote them. Never updated.
CREATE TABLE behaviours (run INTEGER NOT NULL, execution INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (run, execution));

-- Work that has been sent to a cluster, and has not yet come back.
CREATE TABLE errands (
    name TEXT PRIMARY KEY,
    run INTEGER NOT NULL,
    json TEXT NOT NULL,
    billed INTEGER NOT NULL DEFAULT 0, -- how many lines of its journal are on the bill
    lease INTEGER -- the reservation that covers what it may still spend
);
-- Keeps this archive's records apart from those of others that share a store.
CREATE TABLE identity (id BLOB NOT NULL);
INSERT INTO identity VALUES (randomblob(16));
