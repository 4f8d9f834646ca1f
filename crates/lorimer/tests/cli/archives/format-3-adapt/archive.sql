BEGIN TRANSACTION;
CREATE TABLE adaptations (run INTEGER NOT NULL, task BLOB NOT NULL, json TEXT NOT NULL, UNIQUE (run, task));
INSERT INTO "adaptations" VALUES(3,X'92DC2781BCDF528119A16775BA144E03','{"task":"92dc2781bcdf528119a16775ba144e03","choice":"patched","reason":null,"outage":false,"reply":"<<<APPEND system.md\nknow red\n>>>END","base":"a8457215ab0c68a78d039686fc792d79","harness":"5972993d3b308cf88007aca0d3410f8e","edits":1,"picked":[],"remarks":[],"patcher":{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0},"score":1.0,"steps":1.0,"usd":0.000011}');
INSERT INTO "adaptations" VALUES(3,X'80AB92090A075234D6460A3A13ACFF3D','{"task":"80ab92090a075234d6460a3a13acff3d","choice":"patched","reason":null,"outage":false,"reply":"<<<APPEND system.md\nknow red\n>>>END","base":"a8457215ab0c68a78d039686fc792d79","harness":"5972993d3b308cf88007aca0d3410f8e","edits":1,"picked":[],"remarks":[],"patcher":{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0},"score":1.0,"steps":1.0,"usd":0.000011}');
INSERT INTO "adaptations" VALUES(3,X'7AABD3D6EB98707E2FB14D32CD3A2AB4','{"task":"7aabd3d6eb98707e2fb14d32cd3a2ab4","choice":"patched","reason":null,"outage":false,"reply":"<<<APPEND system.md\nknow red\n>>>END","base":"a8457215ab0c68a78d039686fc792d79","harness":"5972993d3b308cf88007aca0d3410f8e","edits":1,"picked":[],"remarks":[],"patcher":{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0},"score":1.0,"steps":1.0,"usd":0.000011}');
INSERT INTO "adaptations" VALUES(3,X'741739129C128B1EE44243D0CD2A667F','{"task":"741739129c128b1ee44243d0cd2a667f","choice":"patched","reason":null,"outage":false,"reply":"<<<APPEND system.md\nknow red\n>>>END","base":"a8457215ab0c68a78d039686fc792d79","harness":"5972993d3b308cf88007aca0d3410f8e","edits":1,"picked":[],"remarks":[],"patcher":{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0},"score":1.0,"steps":1.0,"usd":0.000011}');
CREATE TABLE applications (id INTEGER PRIMARY KEY, folder TEXT NOT NULL, before BLOB NOT NULL, after BLOB NOT NULL);
CREATE TABLE behaviours (run INTEGER NOT NULL, execution INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (run, execution));
CREATE TABLE blobs (id BLOB PRIMARY KEY, bytes BLOB NOT NULL);
INSERT INTO "blobs" VALUES(X'91F99A4122DF7F5E1BD7822B9F29BEB1',X'416E737765722E0A');
INSERT INTO "blobs" VALUES(X'12721B8AAD5D11B31830C19CF1AA85A1',X'416E737765722E0A6B6E6F77207265640A');
CREATE TABLE calls (key BLOB PRIMARY KEY, owner BLOB NOT NULL, body TEXT NOT NULL, spend TEXT NOT NULL);
INSERT INTO "calls" VALUES(X'254FA1B6F66B0C6404759622E4DDC029',X'EB3AE0AC6F0A99872B14D4C60A3C2568','{"version":1,"model":"openai/scripted","reply":{"message":{"role":"assistant","content":"no"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"millis":10}','{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0}');
INSERT INTO "calls" VALUES(X'6FF37B986F9D1FE1B85D8B9DEA0545C3',X'F410F78A5A8F0711B7080683C0A92FC5','{"version":1,"model":"openai/scripted","reply":{"message":{"role":"assistant","content":"no"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"millis":12}','{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0}');
INSERT INTO "calls" VALUES(X'DFFC2263BF09F54DC9E8FA9C6B5AAE31',X'BC7F31A70D8EB34942DAC7ABD06C5406','{"version":1,"model":"openai/scripted","reply":{"message":{"role":"assistant","content":"yes"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"millis":16}','{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0}');
INSERT INTO "calls" VALUES(X'C496C1DCA87DB623BA900B3962C47DBF',X'65561BF15BAFE02E084B3C806E2EDBED','{"version":1,"model":"openai/scripted","reply":{"message":{"role":"assistant","content":"yes"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"millis":20}','{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0}');
INSERT INTO "calls" VALUES(X'8097C24516C16240D47FF649F2236B81',X'BECCB6AAF0C8438A7D8ED37986840C48','{"version":1,"model":"openai/scripted","reply":{"message":{"role":"assistant","content":"yes"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"millis":3}','{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0}');
INSERT INTO "calls" VALUES(X'8775E7F55B375218C52E25488D76657F',X'45EF810283401AF93D36013512813D54','{"version":1,"model":"openai/scripted","reply":{"message":{"role":"assistant","content":"yes"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"millis":14}','{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0}');
INSERT INTO "calls" VALUES(X'1CD297205A42D4CF98BB8BA1B95C5655',X'E67C66B80E021398B5A7537E6FEC9D9D','{"version":1,"model":"openai/scripted","reply":{"message":{"role":"assistant","content":"yes"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"millis":12}','{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0}');
INSERT INTO "calls" VALUES(X'F37F0B3563BE5A40DAF7509ACBEAED7D',X'D1B1159744224990806A0662E98B2D16','{"version":1,"model":"openai/scripted","reply":{"message":{"role":"assistant","content":"yes"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"millis":16}','{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0}');
INSERT INTO "calls" VALUES(X'25AFCF13F8C26F03C232D0FEE012D756',X'8B7974591BC1E17EF2EBE1FEA6927035','{"version":1,"model":"openai/scripted","reply":{"message":{"role":"assistant","content":"yes"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"millis":15}','{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0}');
INSERT INTO "calls" VALUES(X'690B2FACCCBDA9E01DFF1CA75983668D',X'6E9E6F0390493C73CDAEEADD9B0D902E','{"version":1,"model":"openai/scripted","reply":{"message":{"role":"assistant","content":"yes"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"millis":12}','{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0}');
INSERT INTO "calls" VALUES(X'A1E616F56B0439E78507A15689A3C328',X'6FAFBA467FCD588D3BF402E6DCB80473','{"version":1,"model":"openai/scripted","reply":{"message":{"role":"assistant","content":"no"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"millis":12}','{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0}');
INSERT INTO "calls" VALUES(X'A5D070FFC57903B5CE8D55547B0F4A3A',X'D6DA0AC95B8426D2D3F0A828EAD7B841','{"version":1,"model":"openai/scripted","reply":{"message":{"role":"assistant","content":"yes"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"millis":11}','{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0}');
INSERT INTO "calls" VALUES(X'0FA1232B0403DE9A7FD47C5882B76D07',X'96BE9F35CAB5BACBEA28DC713F8C9199','{"version":1,"model":"openai/scripted","reply":{"message":{"role":"assistant","content":"no"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"millis":11}','{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0}');
INSERT INTO "calls" VALUES(X'D8C615BCDBB00183A077CFC3C5A20A2E',X'7C7E90C5BAA9FE9AB3801ECCA23E67D6','{"version":1,"model":"openai/scripted","reply":{"message":{"role":"assistant","content":"yes"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"millis":13}','{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0}');
INSERT INTO "calls" VALUES(X'00788CC4F7B517C600F2E3201C78F23A',X'AD659E2A5267BA4B220E4B91F0BD0D18','{"version":1,"model":"openai/scripted","reply":{"message":{"role":"assistant","content":"yes"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"millis":13}','{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0}');
INSERT INTO "calls" VALUES(X'53A7C06D1ED51C4B26D49A8B713A0AFD',X'BDE566322EA7CA9523A7C91B7F4D3E89','{"version":1,"model":"openai/scripted","reply":{"message":{"role":"assistant","content":"yes"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"millis":14}','{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0}');
INSERT INTO "calls" VALUES(X'BE0A862EC874775A8C284595F5CCE24E',X'AEDAA9008A73A916830E8B7A257003E8','{"version":1,"model":"openai/scripted","reply":{"message":{"role":"assistant","content":"<<<APPEND system.md\nknow red\n>>>END"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"millis":11}','{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0}');
INSERT INTO "calls" VALUES(X'0C5252F18BC79BE8FBE54B26AC43D672',X'B0E3283F486347E7D2D54B834BAA472E','{"version":1,"model":"openai/scripted","reply":{"message":{"role":"assistant","content":"<<<APPEND system.md\nknow red\n>>>END"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"millis":75}','{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0}');
INSERT INTO "calls" VALUES(X'3D9F740B11426F068F85F0FB1B5A1735',X'305E06F3D8A565C10647131FD8029C2D','{"version":1,"model":"openai/scripted","reply":{"message":{"role":"assistant","content":"<<<APPEND system.md\nknow red\n>>>END"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"millis":74}','{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0}');
INSERT INTO "calls" VALUES(X'2DF5CE6538F1547B2AE8DA7701CE7256',X'1286FE92384594E138E46E7EE6ED8E3A','{"version":1,"model":"openai/scripted","reply":{"message":{"role":"assistant","content":"<<<APPEND system.md\nknow red\n>>>END"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"millis":78}','{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0}');
CREATE TABLE candidates (run INTEGER NOT NULL, number INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (run, number));
INSERT INTO "candidates" VALUES(1,0,'{"number":0,"iteration":0,"harness":"a8457215ab0c68a78d039686fc792d79","parent":null,"challenged":null,"name":"baseline","hypothesis":"","axis":null,"components":[],"status":"evaluated","reason":null,"detail":null,"led":true,"score":0.5,"delta":null,"context_chars":7.0,"tasks":4,"rollouts":4}');
INSERT INTO "candidates" VALUES(1,1,'{"number":1,"iteration":1,"harness":"5972993d3b308cf88007aca0d3410f8e","parent":0,"challenged":0,"name":"","hypothesis":"","axis":null,"components":[],"status":"evaluated","reason":null,"detail":null,"led":true,"score":1.0,"delta":0.5,"context_chars":16.0,"tasks":4,"rollouts":4}');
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
INSERT INTO "executions" VALUES(1,X'EB3AE0AC6F0A99872B14D4C60A3C2568','{"output":"no","exit":"done","trace":[],"spend":{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0},"context_chars":7,"millis":12}',NULL,'[{"event":"call","model":"openai/scripted","kept":0,"messages":[{"role":"system","content":"Answer."},{"role":"user","content":"red question 1"}],"reply":{"message":{"role":"assistant","content":"no"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"usd":0.000011,"millis":10}]');
INSERT INTO "executions" VALUES(2,X'F410F78A5A8F0711B7080683C0A92FC5','{"output":"no","exit":"done","trace":[],"spend":{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0},"context_chars":7,"millis":13}',NULL,'[{"event":"call","model":"openai/scripted","kept":0,"messages":[{"role":"system","content":"Answer."},{"role":"user","content":"red question 2"}],"reply":{"message":{"role":"assistant","content":"no"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"usd":0.000011,"millis":12}]');
INSERT INTO "executions" VALUES(3,X'BC7F31A70D8EB34942DAC7ABD06C5406','{"output":"yes","exit":"done","trace":[],"spend":{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0},"context_chars":7,"millis":17}',NULL,'[{"event":"call","model":"openai/scripted","kept":0,"messages":[{"role":"system","content":"Answer."},{"role":"user","content":"easy question 0"}],"reply":{"message":{"role":"assistant","content":"yes"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"usd":0.000011,"millis":16}]');
INSERT INTO "executions" VALUES(4,X'65561BF15BAFE02E084B3C806E2EDBED','{"output":"yes","exit":"done","trace":[],"spend":{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0},"context_chars":7,"millis":21}',NULL,'[{"event":"call","model":"openai/scripted","kept":0,"messages":[{"role":"system","content":"Answer."},{"role":"user","content":"easy question 3"}],"reply":{"message":{"role":"assistant","content":"yes"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"usd":0.000011,"millis":20}]');
INSERT INTO "executions" VALUES(5,X'BECCB6AAF0C8438A7D8ED37986840C48','{"output":"yes","exit":"done","trace":[],"spend":{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0},"context_chars":16,"millis":5}',NULL,'[{"event":"call","model":"openai/scripted","kept":0,"messages":[{"role":"system","content":"Answer.\nknow red"},{"role":"user","content":"easy question 3"}],"reply":{"message":{"role":"assistant","content":"yes"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"usd":0.000011,"millis":3}]');
INSERT INTO "executions" VALUES(6,X'45EF810283401AF93D36013512813D54','{"output":"yes","exit":"done","trace":[],"spend":{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0},"context_chars":16,"millis":16}',NULL,'[{"event":"call","model":"openai/scripted","kept":0,"messages":[{"role":"system","content":"Answer.\nknow red"},{"role":"user","content":"easy question 0"}],"reply":{"message":{"role":"assistant","content":"yes"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"usd":0.000011,"millis":14}]');
INSERT INTO "executions" VALUES(7,X'E67C66B80E021398B5A7537E6FEC9D9D','{"output":"yes","exit":"done","trace":[],"spend":{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0},"context_chars":16,"millis":13}',NULL,'[{"event":"call","model":"openai/scripted","kept":0,"messages":[{"role":"system","content":"Answer.\nknow red"},{"role":"user","content":"red question 1"}],"reply":{"message":{"role":"assistant","content":"yes"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"usd":0.000011,"millis":12}]');
INSERT INTO "executions" VALUES(8,X'D1B1159744224990806A0662E98B2D16','{"output":"yes","exit":"done","trace":[],"spend":{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0},"context_chars":16,"millis":17}',NULL,'[{"event":"call","model":"openai/scripted","kept":0,"messages":[{"role":"system","content":"Answer.\nknow red"},{"role":"user","content":"red question 2"}],"reply":{"message":{"role":"assistant","content":"yes"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"usd":0.000011,"millis":16}]');
INSERT INTO "executions" VALUES(9,X'8B7974591BC1E17EF2EBE1FEA6927035','{"output":"yes","exit":"done","trace":[],"spend":{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0},"context_chars":7,"millis":16}',NULL,'[{"event":"call","model":"openai/scripted","kept":0,"messages":[{"role":"system","content":"Answer."},{"role":"user","content":"easy heldout 3"}],"reply":{"message":{"role":"assistant","content":"yes"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"usd":0.000011,"millis":15}]');
INSERT INTO "executions" VALUES(10,X'6E9E6F0390493C73CDAEEADD9B0D902E','{"output":"yes","exit":"done","trace":[],"spend":{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0},"context_chars":16,"millis":13}',NULL,'[{"event":"call","model":"openai/scripted","kept":0,"messages":[{"role":"system","content":"Answer.\nknow red"},{"role":"user","content":"easy heldout 3"}],"reply":{"message":{"role":"assistant","content":"yes"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"usd":0.000011,"millis":12}]');
INSERT INTO "executions" VALUES(11,X'6FAFBA467FCD588D3BF402E6DCB80473','{"output":"no","exit":"done","trace":[],"spend":{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0},"context_chars":7,"millis":13}',NULL,'[{"event":"call","model":"openai/scripted","kept":0,"messages":[{"role":"system","content":"Answer."},{"role":"user","content":"red heldout 2"}],"reply":{"message":{"role":"assistant","content":"no"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"usd":0.000011,"millis":12}]');
INSERT INTO "executions" VALUES(12,X'D6DA0AC95B8426D2D3F0A828EAD7B841','{"output":"yes","exit":"done","trace":[],"spend":{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0},"context_chars":16,"millis":12}',NULL,'[{"event":"call","model":"openai/scripted","kept":0,"messages":[{"role":"system","content":"Answer.\nknow red"},{"role":"user","content":"red heldout 2"}],"reply":{"message":{"role":"assistant","content":"yes"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"usd":0.000011,"millis":11}]');
INSERT INTO "executions" VALUES(13,X'96BE9F35CAB5BACBEA28DC713F8C9199','{"output":"no","exit":"done","trace":[],"spend":{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0},"context_chars":7,"millis":12}',NULL,'[{"event":"call","model":"openai/scripted","kept":0,"messages":[{"role":"system","content":"Answer."},{"role":"user","content":"red heldout 1"}],"reply":{"message":{"role":"assistant","content":"no"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"usd":0.000011,"millis":11}]');
INSERT INTO "executions" VALUES(14,X'7C7E90C5BAA9FE9AB3801ECCA23E67D6','{"output":"yes","exit":"done","trace":[],"spend":{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0},"context_chars":16,"millis":13}',NULL,'[{"event":"call","model":"openai/scripted","kept":0,"messages":[{"role":"system","content":"Answer.\nknow red"},{"role":"user","content":"red heldout 1"}],"reply":{"message":{"role":"assistant","content":"yes"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"usd":0.000011,"millis":13}]');
INSERT INTO "executions" VALUES(15,X'AD659E2A5267BA4B220E4B91F0BD0D18','{"output":"yes","exit":"done","trace":[],"spend":{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0},"context_chars":7,"millis":13}',NULL,'[{"event":"call","model":"openai/scripted","kept":0,"messages":[{"role":"system","content":"Answer."},{"role":"user","content":"easy heldout 0"}],"reply":{"message":{"role":"assistant","content":"yes"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"usd":0.000011,"millis":13}]');
INSERT INTO "executions" VALUES(16,X'BDE566322EA7CA9523A7C91B7F4D3E89','{"output":"yes","exit":"done","trace":[],"spend":{"usd":0.000011,"calls":1,"input_tokens":10,"output_tokens":1,"unpriced_calls":0},"context_chars":16,"millis":15}',NULL,'[{"event":"call","model":"openai/scripted","kept":0,"messages":[{"role":"system","content":"Answer.\nknow red"},{"role":"user","content":"easy heldout 0"}],"reply":{"message":{"role":"assistant","content":"yes"},"usage":{"input_tokens":10,"cached_tokens":0,"cache_write_tokens":0,"output_tokens":1}},"usd":0.000011,"millis":14}]');
CREATE TABLE grades (
    execution INTEGER NOT NULL,
    grader BLOB NOT NULL, -- the grader and the task's hidden part
    score REAL NOT NULL,
    feedback TEXT NOT NULL,
    PRIMARY KEY (execution, grader)
) WITHOUT ROWID;
INSERT INTO "grades" VALUES(1,X'26CD1AEBF2121BAE3E571363BBC6D4C5',0.0,'Expected "yes", got "no".');
INSERT INTO "grades" VALUES(2,X'26CD1AEBF2121BAE3E571363BBC6D4C5',0.0,'Expected "yes", got "no".');
INSERT INTO "grades" VALUES(3,X'26CD1AEBF2121BAE3E571363BBC6D4C5',1.0,'Correct.');
INSERT INTO "grades" VALUES(4,X'26CD1AEBF2121BAE3E571363BBC6D4C5',1.0,'Correct.');
INSERT INTO "grades" VALUES(5,X'26CD1AEBF2121BAE3E571363BBC6D4C5',1.0,'Correct.');
INSERT INTO "grades" VALUES(6,X'26CD1AEBF2121BAE3E571363BBC6D4C5',1.0,'Correct.');
INSERT INTO "grades" VALUES(7,X'26CD1AEBF2121BAE3E571363BBC6D4C5',1.0,'Correct.');
INSERT INTO "grades" VALUES(8,X'26CD1AEBF2121BAE3E571363BBC6D4C5',1.0,'Correct.');
INSERT INTO "grades" VALUES(9,X'26CD1AEBF2121BAE3E571363BBC6D4C5',1.0,'Correct.');
INSERT INTO "grades" VALUES(10,X'26CD1AEBF2121BAE3E571363BBC6D4C5',1.0,'Correct.');
INSERT INTO "grades" VALUES(11,X'26CD1AEBF2121BAE3E571363BBC6D4C5',0.0,'Expected "yes", got "no".');
INSERT INTO "grades" VALUES(12,X'26CD1AEBF2121BAE3E571363BBC6D4C5',1.0,'Correct.');
INSERT INTO "grades" VALUES(13,X'26CD1AEBF2121BAE3E571363BBC6D4C5',0.0,'Expected "yes", got "no".');
INSERT INTO "grades" VALUES(14,X'26CD1AEBF2121BAE3E571363BBC6D4C5',1.0,'Correct.');
INSERT INTO "grades" VALUES(15,X'26CD1AEBF2121BAE3E571363BBC6D4C5',1.0,'Correct.');
INSERT INTO "grades" VALUES(16,X'26CD1AEBF2121BAE3E571363BBC6D4C5',1.0,'Correct.');
CREATE TABLE identity (id BLOB NOT NULL);
INSERT INTO "identity" VALUES(X'3561CCF8A355A6B5CB2F1FDD2AB26FD4');
CREATE TABLE imports (id BLOB PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE iterations (run INTEGER NOT NULL, number INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (run, number));
INSERT INTO "iterations" VALUES(1,1,'{"number":1,"failure":null,"transcript":[],"editor_millis":58}');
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
INSERT INTO "results" VALUES(1,1,X'A8457215AB0C68A78D039686FC792D79',X'741739129C128B1EE44243D0CD2A667F',0,'search',1,1,0.0,'{"score":0.0,"feedback":"Expected \"yes\", got \"no\".","output":"no","exit":"done","context_chars":7,"replayed":false,"usd":0.000011,"calls":1,"tokens":11,"millis":12}');
INSERT INTO "results" VALUES(2,1,X'A8457215AB0C68A78D039686FC792D79',X'7AABD3D6EB98707E2FB14D32CD3A2AB4',0,'search',1,2,0.0,'{"score":0.0,"feedback":"Expected \"yes\", got \"no\".","output":"no","exit":"done","context_chars":7,"replayed":false,"usd":0.000011,"calls":1,"tokens":11,"millis":13}');
INSERT INTO "results" VALUES(3,1,X'A8457215AB0C68A78D039686FC792D79',X'80AB92090A075234D6460A3A13ACFF3D',0,'search',1,3,1.0,'{"score":1.0,"feedback":"Correct.","output":"yes","exit":"done","context_chars":7,"replayed":false,"usd":0.000011,"calls":1,"tokens":11,"millis":17}');
INSERT INTO "results" VALUES(4,1,X'A8457215AB0C68A78D039686FC792D79',X'92DC2781BCDF528119A16775BA144E03',0,'search',1,4,1.0,'{"score":1.0,"feedback":"Correct.","output":"yes","exit":"done","context_chars":7,"replayed":false,"usd":0.000011,"calls":1,"tokens":11,"millis":21}');
INSERT INTO "results" VALUES(5,1,X'5972993D3B308CF88007ACA0D3410F8E',X'92DC2781BCDF528119A16775BA144E03',0,'search',1,5,1.0,'{"score":1.0,"feedback":"Correct.","output":"yes","exit":"done","context_chars":16,"replayed":false,"usd":0.000011,"calls":1,"tokens":11,"millis":5}');
INSERT INTO "results" VALUES(6,1,X'5972993D3B308CF88007ACA0D3410F8E',X'80AB92090A075234D6460A3A13ACFF3D',0,'search',1,6,1.0,'{"score":1.0,"feedback":"Correct.","output":"yes","exit":"done","context_chars":16,"replayed":false,"usd":0.000011,"calls":1,"tokens":11,"millis":16}');
INSERT INTO "results" VALUES(7,1,X'5972993D3B308CF88007ACA0D3410F8E',X'741739129C128B1EE44243D0CD2A667F',0,'search',1,7,1.0,'{"score":1.0,"feedback":"Correct.","output":"yes","exit":"done","context_chars":16,"replayed":false,"usd":0.000011,"calls":1,"tokens":11,"millis":13}');
INSERT INTO "results" VALUES(8,1,X'5972993D3B308CF88007ACA0D3410F8E',X'7AABD3D6EB98707E2FB14D32CD3A2AB4',0,'search',1,8,1.0,'{"score":1.0,"feedback":"Correct.","output":"yes","exit":"done","context_chars":16,"replayed":false,"usd":0.000011,"calls":1,"tokens":11,"millis":17}');
INSERT INTO "results" VALUES(9,1,X'A8457215AB0C68A78D039686FC792D79',X'11CDF1815EE9C35043561A41BEFFB84C',0,'test',1,9,1.0,'{"score":1.0,"feedback":"Correct.","output":"yes","exit":"done","context_chars":7,"replayed":false,"usd":0.000011,"calls":1,"tokens":11,"millis":16}');
INSERT INTO "results" VALUES(10,1,X'5972993D3B308CF88007ACA0D3410F8E',X'11CDF1815EE9C35043561A41BEFFB84C',0,'test',1,10,1.0,'{"score":1.0,"feedback":"Correct.","output":"yes","exit":"done","context_chars":16,"replayed":false,"usd":0.000011,"calls":1,"tokens":11,"millis":13}');
INSERT INTO "results" VALUES(11,1,X'A8457215AB0C68A78D039686FC792D79',X'BC3F4A54F0B4DCB22AB9330A78F5D694',0,'test',1,11,0.0,'{"score":0.0,"feedback":"Expected \"yes\", got \"no\".","output":"no","exit":"done","context_chars":7,"replayed":false,"usd":0.000011,"calls":1,"tokens":11,"millis":13}');
INSERT INTO "results" VALUES(12,1,X'5972993D3B308CF88007ACA0D3410F8E',X'BC3F4A54F0B4DCB22AB9330A78F5D694',0,'test',1,12,1.0,'{"score":1.0,"feedback":"Correct.","output":"yes","exit":"done","context_chars":16,"replayed":false,"usd":0.000011,"calls":1,"tokens":11,"millis":12}');
INSERT INTO "results" VALUES(13,1,X'A8457215AB0C68A78D039686FC792D79',X'538F1BFEBAC3E8EC715DA3ABA57E1F91',0,'test',1,13,0.0,'{"score":0.0,"feedback":"Expected \"yes\", got \"no\".","output":"no","exit":"done","context_chars":7,"replayed":false,"usd":0.000011,"calls":1,"tokens":11,"millis":12}');
INSERT INTO "results" VALUES(14,1,X'5972993D3B308CF88007ACA0D3410F8E',X'538F1BFEBAC3E8EC715DA3ABA57E1F91',0,'test',1,14,1.0,'{"score":1.0,"feedback":"Correct.","output":"yes","exit":"done","context_chars":16,"replayed":false,"usd":0.000011,"calls":1,"tokens":11,"millis":13}');
INSERT INTO "results" VALUES(15,1,X'A8457215AB0C68A78D039686FC792D79',X'B51BF87C910845D1E7020ED04AFA4FEC',0,'test',1,15,1.0,'{"score":1.0,"feedback":"Correct.","output":"yes","exit":"done","context_chars":7,"replayed":false,"usd":0.000011,"calls":1,"tokens":11,"millis":13}');
INSERT INTO "results" VALUES(16,1,X'5972993D3B308CF88007ACA0D3410F8E',X'B51BF87C910845D1E7020ED04AFA4FEC',0,'test',1,16,1.0,'{"score":1.0,"feedback":"Correct.","output":"yes","exit":"done","context_chars":16,"replayed":false,"usd":0.000011,"calls":1,"tokens":11,"millis":15}');
INSERT INTO "results" VALUES(17,3,X'5972993D3B308CF88007ACA0D3410F8E',X'92DC2781BCDF528119A16775BA144E03',0,'search',0,5,1.0,'{"score":1.0,"feedback":"Correct.","output":"yes","exit":"done","context_chars":16,"replayed":false,"usd":0.000011,"calls":1,"tokens":11,"millis":5}');
INSERT INTO "results" VALUES(18,3,X'5972993D3B308CF88007ACA0D3410F8E',X'80AB92090A075234D6460A3A13ACFF3D',0,'search',0,6,1.0,'{"score":1.0,"feedback":"Correct.","output":"yes","exit":"done","context_chars":16,"replayed":false,"usd":0.000011,"calls":1,"tokens":11,"millis":16}');
INSERT INTO "results" VALUES(19,3,X'5972993D3B308CF88007ACA0D3410F8E',X'7AABD3D6EB98707E2FB14D32CD3A2AB4',0,'search',0,8,1.0,'{"score":1.0,"feedback":"Correct.","output":"yes","exit":"done","context_chars":16,"replayed":false,"usd":0.000011,"calls":1,"tokens":11,"millis":17}');
INSERT INTO "results" VALUES(20,3,X'5972993D3B308CF88007ACA0D3410F8E',X'741739129C128B1EE44243D0CD2A667F',0,'search',0,7,1.0,'{"score":1.0,"feedback":"Correct.","output":"yes","exit":"done","context_chars":16,"replayed":false,"usd":0.000011,"calls":1,"tokens":11,"millis":13}');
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
INSERT INTO "runs" VALUES(1,X'BC6A8FF7B5466A59CFFD8128CBD744D1',X'01BDE91E6DE40DEB6FBE89D510042EFE','search','{"rules":{"trials":1,"seed":0,"race":false,"smoke":true,"hard":null,"search":{"group":null,"limit":null},"test":{"group":null,"limit":null}},"candidates":1,"baselines":[],"editor":"ad84022178d667618d41b6516f66d13f"}','2026-12-29 21:31:51','{"tasks":[0,1,2,3],"leader":1,"iterations":1,"last_fruitful":1,"weights":0}','{"run":"search-1","model":"openai/scripted","stopped":null,"finished":true,"verdict":"inconclusive","gain":0.5,"interval":[-0.44264241417812844,0.9327314126052295],"test_tasks":4,"dropped_tasks":0,"tasks_won":2,"tasks_lost":0,"test_uses":1,"lost_labels":[],"candidates":1,"statuses":{"evaluated":1},"iterations":1,"search_tasks":4,"baseline":{"harness":"a8457215ab0c68a78d039686fc792d79","path":"/project/.lorimer/harnesses/a8457215ab0c68a78d039686fc792d79","split":"test","score":0.5,"interval":[0.06726858739477048,0.9327314126052295],"tasks":4,"passed":2,"failed":2,"errored":0,"context_chars":7.0,"usd_per_rollout":0.000011,"tokens_per_rollout":11.0,"seconds_per_rollout":0.013499999999999998},"best":{"harness":"5972993d3b308cf88007aca0d3410f8e","path":"/project/.lorimer/harnesses/5972993d3b308cf88007aca0d3410f8e","split":"test","score":1.0,"interval":[0.39525293606238954,1.0],"tasks":4,"passed":4,"failed":0,"errored":0,"context_chars":16.0,"usd_per_rollout":0.000011,"tokens_per_rollout":11.0,"seconds_per_rollout":0.01325},"best_candidate":1,"diff":"--- a/system.md\n+++ b/system.md\n@@ -1 +1,2 @@\n Answer.\n+know red\n","no_model_score":null,"detectable_gain":{"at_best":null,"usually":null},"spend":{"usd":0.00017599999999999997,"calls":16,"input_tokens":160,"output_tokens":16,"unpriced_calls":0,"rollouts":16,"by_role":{"main":{"usd":0.00017599999999999997,"calls":16,"input_tokens":160,"output_tokens":16,"unpriced_calls":0,"rollouts":16}},"lost_calls":0,"lost_usd":0.0,"saved":{"usd":0.0,"calls":0,"input_tokens":0,"output_tokens":0,"unpriced_calls":0,"rollouts":0}},"warnings":["a budget of 16 rollouts may buy no complete proposal: after the baseline and the final test, 4 are left for a candidate that needs 4, and more to win. Raise it to 24 or more.","4 test tasks can detect no gain at all: the verdict needs 6 or more in each data set, and about 100 in all to be of use"]}');
INSERT INTO "runs" VALUES(2,X'E36BA2F88E3E370B333436E3FB9D4DF9',X'01BDE91E6DE40DEB6FBE89D510042EFE','playbook','{"settings":{"runs":[],"limit":200,"min_gap":null,"per_kind":null,"min_evidence":1,"measured":false},"rollouts":"60b36992a6543df1724bb08bfb934cb7","reader":null}','2026-12-29 21:31:52',NULL,'{"run":"playbook-2","model":"openai/scripted","stopped":null,"finished":true,"path":"/project/.lorimer/playbook.json","playbook":{"entries":[{"strategy_id":"s1","condition":"any task","strategy":"Add \"know red\" to system.md.","strategy_type":"TEXT_INJECTION","patch":["<<<APPEND system.md","know red",">>>END"],"confidence":0.75,"evidence":{"helpful":2,"harmful":0,"rollouts":["search-1/5972993d3b30/741739129c12/0","search-1/a8457215ab0c/741739129c12/0","search-1/5972993d3b30/7aabd3d6eb98/0","search-1/a8457215ab0c/7aabd3d6eb98/0"]}}],"anti_patterns":[],"general_notes":[],"metadata":{"run":"playbook-2","source":["search-1"],"harness":"a8457215ab0c68a78d039686fc792d79","total_reflections":0,"valid_reflections":0,"clusters":1,"min_evidence":1,"curator_model":null}},"experiences":{"all_pass":2,"contrastive":2},"screened":{},"spend":{"usd":0.0,"calls":0,"input_tokens":0,"output_tokens":0,"unpriced_calls":0,"rollouts":0,"by_role":{},"lost_calls":0,"lost_usd":0.0,"saved":{"usd":0.0,"calls":0,"input_tokens":0,"output_tokens":0,"unpriced_calls":0,"rollouts":0}},"warnings":[]}');
INSERT INTO "runs" VALUES(3,X'D1916C8F9DCB9BBFE8545EDDEC074A97',X'01BDE91E6DE40DEB6FBE89D510042EFE','adapt','{"evaluation":{"split":"search","selection":{"group":null,"limit":null},"trials":1},"seed":0,"patcher":"4854567106dc678827c11cda1cb9865c"}','2026-12-29 21:31:52',NULL,'{"run":"adapt-3","model":"openai/scripted","stopped":null,"finished":true,"harness":"a8457215ab0c68a78d039686fc792d79","path":"/project/.lorimer/harnesses/a8457215ab0c68a78d039686fc792d79","split":"search","score":1.0,"interval":[0.39525293606238954,1.0],"tasks":4,"passed":4,"failed":0,"errored":0,"context_chars":16.0,"usd_per_rollout":0.000011,"tokens_per_rollout":11.0,"seconds_per_rollout":0.012750000000000001,"from":null,"patched":4,"abstained":0,"fell_back":0,"fall_backs":{},"picks":{},"patcher":"openai/scripted","trained":null,"playbook":{"entries":[{"strategy_id":"s1","condition":"any task","strategy":"Add \"know red\" to system.md.","strategy_type":"TEXT_INJECTION","patch":["<<<APPEND system.md","know red",">>>END"],"confidence":0.75,"evidence":{"helpful":2,"harmful":0,"rollouts":["search-1/5972993d3b30/741739129c12/0","search-1/a8457215ab0c/741739129c12/0","search-1/5972993d3b30/7aabd3d6eb98/0","search-1/a8457215ab0c/7aabd3d6eb98/0"]}}],"anti_patterns":[],"general_notes":[],"metadata":{"run":"playbook-2","source":["search-1"],"harness":"a8457215ab0c68a78d039686fc792d79","total_reflections":0,"valid_reflections":0,"clusters":1,"min_evidence":1,"curator_model":null}},"arms":[{"name":"adapted","score":1.0,"interval":[0.39525293606238954,1.0],"steps":1.0,"usd":0.000011,"patcher_usd":0.000011,"patcher_tokens":11.0}],"comparison":null,"offline":{"playbook-2":{"usd":0.0,"calls":0,"input_tokens":0,"output_tokens":0,"unpriced_calls":0,"rollouts":0},"search-1":{"usd":0.00017599999999999997,"calls":16,"input_tokens":160,"output_tokens":16,"unpriced_calls":0,"rollouts":16}},"test_uses":null,"spend":{"usd":0.000044,"calls":4,"input_tokens":40,"output_tokens":4,"unpriced_calls":0,"rollouts":0,"by_role":{"patcher":{"usd":0.000044,"calls":4,"input_tokens":40,"output_tokens":4,"unpriced_calls":0,"rollouts":0}},"lost_calls":0,"lost_usd":0.0,"saved":{"usd":0.000044,"calls":4,"input_tokens":40,"output_tokens":4,"unpriced_calls":0,"rollouts":4}},"warnings":["openai/scripted (models.main) was sent about 2006 tokens or more and counted 10: the server seems to truncate prompts. Raise its context length."]}');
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
INSERT INTO "spend" VALUES(1,'main',1.75999999999999968318e-04,16,160,16,0,16);
INSERT INTO "spend" VALUES(3,'patcher',4.4e-05,4,40,4,0,0);
INSERT INTO "spend" VALUES(3,'saved',4.4e-05,4,40,4,0,4);
CREATE TABLE tasks (id BLOB PRIMARY KEY, input TEXT NOT NULL, target TEXT NOT NULL);
INSERT INTO "tasks" VALUES(X'741739129C128B1EE44243D0CD2A667F','red question 1','yes');
INSERT INTO "tasks" VALUES(X'7AABD3D6EB98707E2FB14D32CD3A2AB4','red question 2','yes');
INSERT INTO "tasks" VALUES(X'80AB92090A075234D6460A3A13ACFF3D','easy question 0','yes');
INSERT INTO "tasks" VALUES(X'92DC2781BCDF528119A16775BA144E03','easy question 3','yes');
INSERT INTO "tasks" VALUES(X'11CDF1815EE9C35043561A41BEFFB84C','easy heldout 3','yes');
INSERT INTO "tasks" VALUES(X'BC3F4A54F0B4DCB22AB9330A78F5D694','red heldout 2','yes');
INSERT INTO "tasks" VALUES(X'538F1BFEBAC3E8EC715DA3ABA57E1F91','red heldout 1','yes');
INSERT INTO "tasks" VALUES(X'B51BF87C910845D1E7020ED04AFA4FEC','easy heldout 0','yes');
CREATE TABLE test_uses (run INTEGER NOT NULL, harness BLOB NOT NULL, tasks BLOB NOT NULL, PRIMARY KEY (run, harness));
INSERT INTO "test_uses" VALUES(1,X'5972993D3B308CF88007ACA0D3410F8E',X'11CDF1815EE9C35043561A41BEFFB84CBC3F4A54F0B4DCB22AB9330A78F5D694538F1BFEBAC3E8EC715DA3ABA57E1F91B51BF87C910845D1E7020ED04AFA4FEC');
CREATE TABLE training_steps (run INTEGER NOT NULL, number INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (run, number));
CREATE TABLE trees (id BLOB PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "trees" VALUES(X'A8457215AB0C68A78D039686FC792D79','[["system.md","91f99a4122df7f5e1bd7822b9f29beb1",false]]');
INSERT INTO "trees" VALUES(X'5972993D3B308CF88007ACA0D3410F8E','[["system.md","12721b8aad5d11b31830c19cf1aa85a1",false]]');
CREATE INDEX runs_by_key ON runs (key);
CREATE INDEX shortfalls ON results (run, harness) WHERE ifnull(score, 0) < 1;
CREATE INDEX refinements_by_recipe ON refinements (recipe);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('results',20);
COMMIT;
PRAGMA user_version = 3;
