-- Format 4.

-- Runs reuse each other's work only within one epoch, and `--new` begins the next.
ALTER TABLE runs ADD COLUMN epoch INTEGER NOT NULL DEFAULT 0;
-- The first of the runs that share its cap, if that is another.
ALTER TABLE runs ADD COLUMN cap_of INTEGER;
-- The command that the user gave, if this run is only a part of it.
ALTER TABLE runs ADD COLUMN part_of TEXT;
-- It has not finished, or the cap held it back. A run that replaces it shares its cap.
ALTER TABLE runs ADD COLUMN is_open INTEGER NOT NULL DEFAULT 1;
-- Higher for a run that was started or resumed later.
ALTER TABLE runs ADD COLUMN turn INTEGER NOT NULL DEFAULT 0;
UPDATE runs SET turn = id,
    is_open = report ->> 'finished' IS NOT 1 OR ifnull(report ->> 'stopped', '') LIKE '%budget%';

-- The bill shows what a prompt cache saved, and counts the replies that were not complete.
ALTER TABLE spend ADD COLUMN cached_tokens INTEGER NOT NULL DEFAULT 0;
ALTER TABLE spend ADD COLUMN cache_saved_usd REAL NOT NULL DEFAULT 0;
ALTER TABLE spend ADD COLUMN cut_off INTEGER NOT NULL DEFAULT 0;
ALTER TABLE spend ADD COLUMN refused INTEGER NOT NULL DEFAULT 0;
ALTER TABLE spend ADD COLUMN filtered INTEGER NOT NULL DEFAULT 0;
ALTER TABLE spend ADD COLUMN empty INTEGER NOT NULL DEFAULT 0;
ALTER TABLE spend ADD COLUMN malformed INTEGER NOT NULL DEFAULT 0;

-- The score of each part of a grader that has several.
ALTER TABLE grades ADD COLUMN parts TEXT NOT NULL DEFAULT '{}';
-- The user's own verdicts on executions, against which the grader is measured.
CREATE TABLE labels (execution INTEGER PRIMARY KEY, result INTEGER NOT NULL, task BLOB NOT NULL, passes INTEGER NOT NULL);

-- The modes, owners and links that `apply --undo` restores.
ALTER TABLE applications ADD COLUMN originals TEXT NOT NULL DEFAULT '[]';

-- The tasks and examples that each run's editors could read. Runs on the same data share one list.
CREATE TABLE task_lists (id BLOB PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE exposures (
    run INTEGER NOT NULL,
    list BLOB NOT NULL,
    base TEXT, -- the harness that it began from
    PRIMARY KEY (run, list)
);
INSERT INTO task_lists
    SELECT project, json_group_array(json_object('id', lower(hex(task)), 'input', input))
    FROM (SELECT DISTINCT project, task FROM results JOIN runs ON runs.id = run WHERE split = 'search')
    JOIN tasks ON tasks.id = task GROUP BY project;
INSERT INTO exposures
    SELECT id, project, (SELECT json ->> 'harness' FROM candidates WHERE run = runs.id AND number = 0)
    FROM runs WHERE (state IS NOT NULL OR command IN ('playbook', 'train')) AND project IN (SELECT id FROM task_lists);
INSERT INTO task_lists
    SELECT key, json_group_array(json_object('id', lower(hex(task)), 'input', json ->> 'input'))
    FROM refinements JOIN runs ON runs.id = run GROUP BY key;
INSERT INTO exposures SELECT run, key, min(json ->> 'base') FROM refinements JOIN runs ON runs.id = run GROUP BY run;

-- Executions and results now say when they were measured.
UPDATE executions SET json = json_set(json, '$.measured_at', first.started)
FROM (SELECT execution, min(started) AS started FROM results JOIN runs ON runs.id = run GROUP BY execution) AS first
WHERE first.execution = executions.id;
UPDATE results SET json = json_set(results.json, '$.measured_at', executions.json ->> 'measured_at')
FROM executions WHERE executions.id = execution;

-- Format 3 did not mark what a fall-back answered, what was refused, or what a cap's limit on replies cut off. Those
-- stay on record, under keys that nothing asks for.
UPDATE executions SET key = randomblob(17)
WHERE id IN (SELECT execution FROM results)
    AND (json ->> 'exit' = 'error' OR trace LIKE '%"attempted_models":["%' OR trace LIKE '%"truncated":true%');
UPDATE calls SET key = randomblob(17) WHERE body LIKE '%"attempted_models":["%' OR body LIKE '%"truncated":true%';
