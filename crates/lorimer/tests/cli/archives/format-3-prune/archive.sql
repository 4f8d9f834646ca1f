BEGIN TRANSACTION;
CREATE TABLE adaptations (run INTEGER NOT NULL, task BLOB NOT NULL, json TEXT NOT NULL, UNIQUE (run, task));
CREATE TABLE applications (id INTEGER PRIMARY KEY, folder TEXT NOT NULL, before BLOB NOT NULL, after BLOB NOT NULL);
CREATE TABLE behaviours (run INTEGER NOT NULL, execution INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (run, execution));
CREATE TABLE blobs (id BLOB PRIMARY KEY, bytes BLOB NOT NULL);
INSERT INTO "blobs" VALUES(X'91F99A4122DF7F5E1BD7822B9F29BEB1',X'416E737765722E0A');
CREATE TABLE calls (key BLOB PRIMARY KEY, owner BLOB NOT NULL, body TEXT NOT NULL, spend TEXT NOT NULL);
CREATE TABLE candidates (run INTEGER NOT NULL, number INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (run, number));
INSERT INTO "candidates" VALUES(1,0,'{"number":0,"iteration":0,"harness":"a8457215ab0c68a78d039686fc792d79","parent":null,"challenged":null,"name":"baseline","hypothesis":"","axis":null,"components":[],"status":"evaluated","reason":null,"detail":null,"led":true,"score":0.0,"delta":null,"context_chars":7.0,"tasks":8,"rollouts":8}');
CREATE TABLE errands (
    name TEXT PRIMARY KEY,
    run INTEGER NOT NULL,
    json TEXT NOT NULL,
    billed INTEGER NOT NULL DEFAULT 0, -- how many lines of its journal are on the bill
    lease INTEGER -- the reservation that covers what it may still spend
);
CREATE TABLE executions (
    id INTEGER PRIMARY KEY,
    key BLOB NOT NULL UNIQUE,
    json TEXT NOT NULL, -- without its trace, which is read far less often
    files BLOB, -- the files that it added or changed
    trace TEXT NOT NULL
);
INSERT INTO "executions" VALUES(1,X'C48F8E37A8FDCADFCBAB79D91EEA2AB8','{"output":"no","exit":"done","trace":[],"spend":{"usd":7e-6,"calls":1,"input_tokens":6,"output_tokens":1,"unpriced_calls":0},"context_chars":7,"millis":10}',NULL,'[{"event":"call","model":"openai/scripted-main","kept":0,"messages":[{"role":"system","content":"Answer."},{"role":"user","content":"green question 2"}],"reply":{"message":{"role":"assistant","content":"no"},"usage":{"input_tokens":6,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"usd":7e-6,"millis":9}]');
INSERT INTO "executions" VALUES(2,X'B4A2EB7BA96CC0BFF013A8AF35B720A0','{"output":"no","exit":"done","trace":[],"spend":{"usd":7e-6,"calls":1,"input_tokens":6,"output_tokens":1,"unpriced_calls":0},"context_chars":7,"millis":13}',NULL,'[{"event":"call","model":"openai/scripted-main","kept":0,"messages":[{"role":"system","content":"Answer."},{"role":"user","content":"blue question 7"}],"reply":{"message":{"role":"assistant","content":"no"},"usage":{"input_tokens":6,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"usd":7e-6,"millis":12}]');
INSERT INTO "executions" VALUES(3,X'B84952574504FA750C00C8AEE3F5CCA4','{"output":"no","exit":"done","trace":[],"spend":{"usd":7e-6,"calls":1,"input_tokens":6,"output_tokens":1,"unpriced_calls":0},"context_chars":7,"millis":14}',NULL,'[{"event":"call","model":"openai/scripted-main","kept":0,"messages":[{"role":"system","content":"Answer."},{"role":"user","content":"easy question 0"}],"reply":{"message":{"role":"assistant","content":"no"},"usage":{"input_tokens":6,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"usd":7e-6,"millis":13}]');
INSERT INTO "executions" VALUES(4,X'D82D27E9861FA64029FB07791763C20D','{"output":"no","exit":"done","trace":[],"spend":{"usd":7e-6,"calls":1,"input_tokens":6,"output_tokens":1,"unpriced_calls":0},"context_chars":7,"millis":15}',NULL,'[{"event":"call","model":"openai/scripted-main","kept":0,"messages":[{"role":"system","content":"Answer."},{"role":"user","content":"red question 5"}],"reply":{"message":{"role":"assistant","content":"no"},"usage":{"input_tokens":6,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"usd":7e-6,"millis":14}]');
INSERT INTO "executions" VALUES(5,X'B37E231ADFB647A6D9123AD2FAAB995E','{"output":"no","exit":"done","trace":[],"spend":{"usd":7e-6,"calls":1,"input_tokens":6,"output_tokens":1,"unpriced_calls":0},"context_chars":7,"millis":15}',NULL,'[{"event":"call","model":"openai/scripted-main","kept":0,"messages":[{"role":"system","content":"Answer."},{"role":"user","content":"green question 6"}],"reply":{"message":{"role":"assistant","content":"no"},"usage":{"input_tokens":6,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"usd":7e-6,"millis":15}]');
INSERT INTO "executions" VALUES(6,X'B87488EFC104C229A14D4C7B2A739E35','{"output":"no","exit":"done","trace":[],"spend":{"usd":7e-6,"calls":1,"input_tokens":6,"output_tokens":1,"unpriced_calls":0},"context_chars":7,"millis":15}',NULL,'[{"event":"call","model":"openai/scripted-main","kept":0,"messages":[{"role":"system","content":"Answer."},{"role":"user","content":"red question 1"}],"reply":{"message":{"role":"assistant","content":"no"},"usage":{"input_tokens":6,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"usd":7e-6,"millis":14}]');
INSERT INTO "executions" VALUES(7,X'B57F624A3E8E7C057DB4EBF4588179BE','{"output":"no","exit":"done","trace":[],"spend":{"usd":7e-6,"calls":1,"input_tokens":6,"output_tokens":1,"unpriced_calls":0},"context_chars":7,"millis":15}',NULL,'[{"event":"call","model":"openai/scripted-main","kept":0,"messages":[{"role":"system","content":"Answer."},{"role":"user","content":"easy question 4"}],"reply":{"message":{"role":"assistant","content":"no"},"usage":{"input_tokens":6,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"usd":7e-6,"millis":15}]');
INSERT INTO "executions" VALUES(8,X'A2637E7FAA0DC302E1D65244A966729E','{"output":"no","exit":"done","trace":[],"spend":{"usd":7e-6,"calls":1,"input_tokens":6,"output_tokens":1,"unpriced_calls":0},"context_chars":7,"millis":14}',NULL,'[{"event":"call","model":"openai/scripted-main","kept":0,"messages":[{"role":"system","content":"Answer."},{"role":"user","content":"blue question 3"}],"reply":{"message":{"role":"assistant","content":"no"},"usage":{"input_tokens":6,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"usd":7e-6,"millis":14}]');
CREATE TABLE grades (
    execution INTEGER NOT NULL,
    grader BLOB NOT NULL, -- the grader and the task's hidden part
    score REAL NOT NULL,
    feedback TEXT NOT NULL,
    PRIMARY KEY (execution, grader)
) WITHOUT ROWID;
INSERT INTO "grades" VALUES(1,X'26CD1AEBF2121BAE3E571363BBC6D4C5',0.0,'Expected "yes", got "no".');
INSERT INTO "grades" VALUES(2,X'26CD1AEBF2121BAE3E571363BBC6D4C5',0.0,'Expected "yes", got "no".');
INSERT INTO "grades" VALUES(3,X'26CD1AEBF2121BAE3E571363BBC6D4C5',0.0,'Expected "yes", got "no".');
INSERT INTO "grades" VALUES(4,X'26CD1AEBF2121BAE3E571363BBC6D4C5',0.0,'Expected "yes", got "no".');
INSERT INTO "grades" VALUES(5,X'26CD1AEBF2121BAE3E571363BBC6D4C5',0.0,'Expected "yes", got "no".');
INSERT INTO "grades" VALUES(6,X'26CD1AEBF2121BAE3E571363BBC6D4C5',0.0,'Expected "yes", got "no".');
INSERT INTO "grades" VALUES(7,X'26CD1AEBF2121BAE3E571363BBC6D4C5',0.0,'Expected "yes", got "no".');
INSERT INTO "grades" VALUES(8,X'26CD1AEBF2121BAE3E571363BBC6D4C5',0.0,'Expected "yes", got "no".');
CREATE TABLE identity (id BLOB NOT NULL);
INSERT INTO "identity" VALUES(X'B1E70C3BAB09AA0990284F2E1CACD6FD');
CREATE TABLE imports (id BLOB PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE iterations (run INTEGER NOT NULL, number INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (run, number));
CREATE TABLE library (
    number INTEGER PRIMARY KEY AUTOINCREMENT, -- never reused, so that a task can ask for what it began with
    shelf TEXT NOT NULL, -- empty for what lasts, or else the name of the one run that sees it
    domain TEXT NOT NULL,
    id TEXT NOT NULL,
    json TEXT NOT NULL,
    UNIQUE (shelf, id)
);
CREATE TABLE memories (key BLOB PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE refinements (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL,
    task BLOB NOT NULL,
    arm TEXT NOT NULL,
    recipe BLOB NOT NULL, -- all that shapes the work but the library, so that a later run can take it whole
    json TEXT NOT NULL,
    UNIQUE (run, task, arm)
);
CREATE TABLE reservations (id INTEGER PRIMARY KEY, run INTEGER NOT NULL, role TEXT NOT NULL, usd REAL NOT NULL);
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
INSERT INTO "results" VALUES(1,1,X'A8457215AB0C68A78D039686FC792D79',X'506C1D31D87331BE97B981BAAF98B5F3',0,'search',1,1,0.0,'{"score":0.0,"feedback":"Expected \"yes\", got \"no\".","output":"no","exit":"done","context_chars":7,"replayed":false,"usd":7e-6,"calls":1,"tokens":7,"millis":10}');
INSERT INTO "results" VALUES(2,1,X'A8457215AB0C68A78D039686FC792D79',X'F0599C36B467FF1F573AAE7BFE1EB052',0,'search',1,2,0.0,'{"score":0.0,"feedback":"Expected \"yes\", got \"no\".","output":"no","exit":"done","context_chars":7,"replayed":false,"usd":7e-6,"calls":1,"tokens":7,"millis":13}');
INSERT INTO "results" VALUES(3,1,X'A8457215AB0C68A78D039686FC792D79',X'80AB92090A075234D6460A3A13ACFF3D',0,'search',1,3,0.0,'{"score":0.0,"feedback":"Expected \"yes\", got \"no\".","output":"no","exit":"done","context_chars":7,"replayed":false,"usd":7e-6,"calls":1,"tokens":7,"millis":14}');
INSERT INTO "results" VALUES(4,1,X'A8457215AB0C68A78D039686FC792D79',X'0AF0C21C82133FE70BE5C15A5A3224E8',0,'search',1,4,0.0,'{"score":0.0,"feedback":"Expected \"yes\", got \"no\".","output":"no","exit":"done","context_chars":7,"replayed":false,"usd":7e-6,"calls":1,"tokens":7,"millis":15}');
INSERT INTO "results" VALUES(5,1,X'A8457215AB0C68A78D039686FC792D79',X'C7FB81E780CBF51E1616273A8C5682EB',0,'search',1,5,0.0,'{"score":0.0,"feedback":"Expected \"yes\", got \"no\".","output":"no","exit":"done","context_chars":7,"replayed":false,"usd":7e-6,"calls":1,"tokens":7,"millis":15}');
INSERT INTO "results" VALUES(6,1,X'A8457215AB0C68A78D039686FC792D79',X'741739129C128B1EE44243D0CD2A667F',0,'search',1,6,0.0,'{"score":0.0,"feedback":"Expected \"yes\", got \"no\".","output":"no","exit":"done","context_chars":7,"replayed":false,"usd":7e-6,"calls":1,"tokens":7,"millis":15}');
INSERT INTO "results" VALUES(7,1,X'A8457215AB0C68A78D039686FC792D79',X'C4CB518BBB5ADDB86EDDF0FC6AAA6E7F',0,'search',1,7,0.0,'{"score":0.0,"feedback":"Expected \"yes\", got \"no\".","output":"no","exit":"done","context_chars":7,"replayed":false,"usd":7e-6,"calls":1,"tokens":7,"millis":15}');
INSERT INTO "results" VALUES(8,1,X'A8457215AB0C68A78D039686FC792D79',X'27054C45F3752EDF13D238DE96388722',0,'search',1,8,0.0,'{"score":0.0,"feedback":"Expected \"yes\", got \"no\".","output":"no","exit":"done","context_chars":7,"replayed":false,"usd":7e-6,"calls":1,"tokens":7,"millis":14}');
CREATE TABLE rounds (run INTEGER NOT NULL, number INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (run, number));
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
INSERT INTO "runs" VALUES(1,X'60F40C4BC8C8408DCE4A0DC76E95BF39',X'8617BE3DE5D195ECE2ED83B9E588D6E0','prune','{"rules":{"trials":1,"seed":0,"race":true,"smoke":true,"hard":null,"search":{"group":null,"limit":null},"test":{"group":null,"limit":null}},"candidates":0,"iterations":null,"goal":"cheapest","stages":["prune"],"trim":["system.md"],"start":null,"editor":null}','2026-12-31 15:36:30','{"tasks":[0,1,2,3,4,5,6,7],"leader":0,"iterations":0,"last_fruitful":0,"weights":0,"course":{"stages":[{"name":"baseline","state":"done","note":"0.0% on the search tasks","rollouts":8},{"name":"prune","state":"skipped","note":"the harness passes almost nothing, so every part of it would look useless","rollouts":0,"begun":[8,null]},{"name":"test","state":"skipped","note":"there is no change to test","rollouts":0,"begun":[8,null]}],"changes":[],"for_retries":0}}','{"run":"prune-1","model":"openai/scripted-main","stopped":null,"finished":true,"verdict":"unchanged","gain":0.0,"interval":[0.0,0.0],"test_tasks":0,"dropped_tasks":0,"tasks_won":0,"tasks_lost":0,"test_uses":0,"lost_labels":[],"candidates":0,"statuses":{},"iterations":0,"search_tasks":8,"baseline":{"harness":"a8457215ab0c68a78d039686fc792d79","path":"/project/.lorimer/harnesses/a8457215ab0c68a78d039686fc792d79","split":"search","score":0.0,"interval":[0.0,0.3709348233844185],"tasks":8,"passed":0,"failed":8,"errored":0,"context_chars":7.0,"usd_per_rollout":7e-6,"tokens_per_rollout":7.0,"seconds_per_rollout":0.013875},"best":{"harness":"a8457215ab0c68a78d039686fc792d79","path":"/project/.lorimer/harnesses/a8457215ab0c68a78d039686fc792d79","split":"search","score":0.0,"interval":[0.0,0.3709348233844185],"tasks":8,"passed":0,"failed":8,"errored":0,"context_chars":7.0,"usd_per_rollout":7e-6,"tokens_per_rollout":7.0,"seconds_per_rollout":0.013875},"best_candidate":0,"diff":"","no_model_score":null,"detectable_gain":{"at_best":0.75,"usually":null},"goal":"cheapest","plan":[{"name":"baseline","state":"done","note":"0.0% on the search tasks","rollouts":8},{"name":"prune","state":"skipped","note":"the harness passes almost nothing, so every part of it would look useless","rollouts":0},{"name":"test","state":"skipped","note":"there is no change to test","rollouts":0}],"changes":[],"alternative":null,"saving":null,"spend":{"usd":0.000056,"calls":8,"input_tokens":48,"output_tokens":8,"unpriced_calls":0,"rollouts":8,"by_role":{"main":{"usd":0.000056,"calls":8,"input_tokens":48,"output_tokens":8,"unpriced_calls":0,"rollouts":8}},"lost_calls":0,"lost_usd":0.0,"saved":{"usd":0.0,"calls":0,"input_tokens":0,"output_tokens":0,"unpriced_calls":0,"rollouts":0}},"warnings":["the baseline is at the floor. If that is a surprise, the grader may be refusing right answers: `lorimer show RUN 0` has its outputs."]}');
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
INSERT INTO "spend" VALUES(1,'main',5.6e-05,8,48,8,0,8);
CREATE TABLE tasks (id BLOB PRIMARY KEY, input TEXT NOT NULL, target TEXT NOT NULL);
INSERT INTO "tasks" VALUES(X'506C1D31D87331BE97B981BAAF98B5F3','green question 2','yes');
INSERT INTO "tasks" VALUES(X'F0599C36B467FF1F573AAE7BFE1EB052','blue question 7','yes');
INSERT INTO "tasks" VALUES(X'80AB92090A075234D6460A3A13ACFF3D','easy question 0','yes');
INSERT INTO "tasks" VALUES(X'0AF0C21C82133FE70BE5C15A5A3224E8','red question 5','yes');
INSERT INTO "tasks" VALUES(X'C7FB81E780CBF51E1616273A8C5682EB','green question 6','yes');
INSERT INTO "tasks" VALUES(X'741739129C128B1EE44243D0CD2A667F','red question 1','yes');
INSERT INTO "tasks" VALUES(X'C4CB518BBB5ADDB86EDDF0FC6AAA6E7F','easy question 4','yes');
INSERT INTO "tasks" VALUES(X'27054C45F3752EDF13D238DE96388722','blue question 3','yes');
CREATE TABLE test_uses (run INTEGER NOT NULL, harness BLOB NOT NULL, tasks BLOB NOT NULL, PRIMARY KEY (run, harness));
CREATE TABLE training_steps (run INTEGER NOT NULL, number INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (run, number));
CREATE TABLE trees (id BLOB PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "trees" VALUES(X'A8457215AB0C68A78D039686FC792D79','[["system.md","91f99a4122df7f5e1bd7822b9f29beb1",false]]');
CREATE INDEX runs_by_key ON runs (key);
CREATE INDEX shortfalls ON results (run, harness) WHERE ifnull(score, 0) < 1;
CREATE INDEX refinements_by_recipe ON refinements (recipe);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('results',8);
COMMIT;
PRAGMA user_version = 3;
