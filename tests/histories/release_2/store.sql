BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0002');
CREATE TABLE benches (
	profile TEXT NOT NULL, 
	model TEXT NOT NULL, 
	fingerprint TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	message TEXT NOT NULL, 
	strikes INTEGER NOT NULL, 
	failed_at DOUBLE NOT NULL, 
	until DOUBLE NOT NULL, 
	PRIMARY KEY (profile, model)
);
INSERT INTO "benches" VALUES('main:2','','bfa874555acf15a3','billing','HTTP 402: Insufficient balance.',1,1.79835706658856725697e+09,1.79835766658856725688e+09);
CREATE TABLE checkpoints (
	session TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	session_id TEXT NOT NULL, 
	position INTEGER NOT NULL, 
	"trigger" TEXT NOT NULL, 
	tokens_before INTEGER NOT NULL, 
	tokens_after INTEGER NOT NULL, 
	at DOUBLE NOT NULL, 
	PRIMARY KEY (session, number)
);
INSERT INTO "checkpoints" VALUES('compacted',1,'17470d37-4e99-472e-b06d-db8168633d01',4,'manual',1400,791,1.79835706648449158671e+09);
CREATE TABLE entries (
	session_id TEXT NOT NULL, 
	position INTEGER NOT NULL, 
	run TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	tokens INTEGER NOT NULL, 
	at DOUBLE NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (session_id, position)
);
INSERT INTO "entries" VALUES('17470d37-4e99-472e-b06d-db8168633d01',1,'01a2b66f-1f66-7c16-b394-1f621e353e33','prompt',619,1.79835706572248339653e+09,'{"kind":"prompt","text":"A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. ","images":[]}');
INSERT INTO "entries" VALUES('17470d37-4e99-472e-b06d-db8168633d01',2,'01a2b66f-1f66-7c16-b394-1f621e353e33','reply',6,1.79835706610799741741e+09,'{"kind":"reply","parts":[{"type":"text","text":"Done.","opaque":null}],"model":"main/large","api":"openai-chat","stop_reason":"end","usage":{"input":562,"output":10,"cache_read":0,"cache_write":0},"prefix":47836431}');
INSERT INTO "entries" VALUES('17470d37-4e99-472e-b06d-db8168633d01',3,'01a2b66f-2241-74c7-849c-f9447db0d1ee','prompt',619,1.79835706632725310328e+09,'{"kind":"prompt","text":"A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. ","images":[]}');
INSERT INTO "entries" VALUES('17470d37-4e99-472e-b06d-db8168633d01',4,'01a2b66f-2241-74c7-849c-f9447db0d1ee','reply',6,1.79835706635198211674e+09,'{"kind":"reply","parts":[{"type":"text","text":"Done.","opaque":null}],"model":"main/large","api":"openai-chat","stop_reason":"end","usage":{"input":1126,"output":10,"cache_read":0,"cache_write":0},"prefix":1297989850}');
INSERT INTO "entries" VALUES('17470d37-4e99-472e-b06d-db8168633d01',5,'01a2b66f-2292-7bf2-8262-4cb0f011bf94','summary',6,1.79835706648271346089e+09,'{"kind":"summary","text":"Done.","kept_from":3,"pinned":[]}');
INSERT INTO "entries" VALUES('ef99d270-eeb4-450a-8710-3dd0429ea52f',1,'01a2b66f-2320-7b9a-9bc5-d25729bd3984','prompt',8,1.79835706655413150789e+09,'{"kind":"prompt","text":"Please do it.","images":[]}');
INSERT INTO "entries" VALUES('f869f576-d0b3-431b-bda5-bce941a8599a',1,'01a2b66f-23db-77c7-af12-7948829e08b3','prompt',8,1.79835706674635624879e+09,'{"kind":"prompt","text":"Please do it.","images":[]}');
INSERT INTO "entries" VALUES('f869f576-d0b3-431b-bda5-bce941a8599a',2,'01a2b66f-23db-77c7-af12-7948829e08b3','reply',12,1.79835706679542374607e+09,'{"kind":"reply","parts":[{"type":"call","id":"call_0","name":"exec","arguments":{"command":"true"},"problem":null,"opaque":null}],"model":"main/large","api":"openai-chat","stop_reason":"end","usage":{"input":3,"output":10,"cache_read":0,"cache_write":0},"prefix":3971813308}');
CREATE TABLE gates (
	route TEXT NOT NULL, 
	profile TEXT NOT NULL, 
	until DOUBLE NOT NULL, 
	state TEXT NOT NULL, 
	PRIMARY KEY (route, profile)
);
CREATE TABLE identity (
	id TEXT NOT NULL, 
	oldest_release INTEGER NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "identity" VALUES('b4401c3ffa2b4777bdb87d1888114087',2);
CREATE TABLE profiles (
	profile TEXT NOT NULL, 
	used_at DOUBLE NOT NULL, 
	PRIMARY KEY (profile)
);
INSERT INTO "profiles" VALUES('main:1',1.79835706674707913399e+09);
INSERT INTO "profiles" VALUES('main:2',1.79835706658873105043e+09);
CREATE TABLE runs (
	session TEXT NOT NULL, 
	id TEXT NOT NULL, 
	token TEXT NOT NULL, 
	steering BOOLEAN NOT NULL, 
	at DOUBLE NOT NULL, 
	setup TEXT, 
	result TEXT, request TEXT, 
	PRIMARY KEY (session, id)
);
INSERT INTO "runs" VALUES('compacted','fe4cc3b6139b','01a2b66f-1f66-7c16-b394-1f621e353e33',0,1.79835706572214078908e+09,NULL,'{"run":"compacted@fe4cc3b6139b","session":"compacted","status":"completed","text":"Done.","output":null,"error":null,"stop_reason":"end","model":"main/large","profile":"main:1","harness":"builtin","usage":{"input":562,"output":10,"cache_read":0,"cache_write":0},"last_call_usage":{"input":562,"output":10,"cache_read":0,"cache_write":0},"cost":null,"compactions":0,"replay_invalid":false,"liveness":"working","failures":[],"warnings":[],"tenant":null,"resumes":null}',NULL);
INSERT INTO "runs" VALUES('compacted','54fb81029b8d','01a2b66f-2241-74c7-849c-f9447db0d1ee',0,1.79835706632686162e+09,NULL,'{"run":"compacted@54fb81029b8d","session":"compacted","status":"completed","text":"Done.","output":null,"error":null,"stop_reason":"end","model":"main/large","profile":"main:1","harness":"builtin","usage":{"input":1126,"output":10,"cache_read":0,"cache_write":0},"last_call_usage":{"input":1126,"output":10,"cache_read":0,"cache_write":0},"cost":null,"compactions":0,"replay_invalid":false,"liveness":"working","failures":[],"warnings":[],"tenant":null,"resumes":null}',NULL);
INSERT INTO "runs" VALUES('compacted','8d7605e7a5fe','01a2b66f-2292-7bf2-8262-4cb0f011bf94',0,1.79835706642401266103e+09,NULL,'{"run":"compacted@8d7605e7a5fe","session":"compacted","status":"completed","text":"","output":null,"error":null,"stop_reason":null,"model":null,"profile":null,"harness":"builtin","usage":{"input":717,"output":10,"cache_read":0,"cache_write":0},"last_call_usage":{"input":0,"output":0,"cache_read":0,"cache_write":0},"cost":null,"compactions":1,"replay_invalid":false,"liveness":"working","failures":[],"warnings":[],"tenant":null,"resumes":null}',NULL);
INSERT INTO "runs" VALUES('failed','1','01a2b66f-2320-7b9a-9bc5-d25729bd3984',0,1.79835706655386590958e+09,NULL,'{"run":"failed@1","session":"failed","status":"failed","text":"","output":null,"error":{"reason":"bad_request","message":"main/large (bad_request): HTTP 400: Unknown field.\nMend what the provider objects to, or add a fallback model."},"stop_reason":null,"model":null,"profile":null,"harness":"builtin","usage":{"input":0,"output":0,"cache_read":0,"cache_write":0},"last_call_usage":{"input":0,"output":0,"cache_read":0,"cache_write":0},"cost":0.0,"compactions":0,"replay_invalid":false,"liveness":"blocked","failures":[{"model":"main/large","profile":"main:2","reason":"billing","message":"HTTP 402: Insufficient balance.","retry_after_s":null,"action":"rotate_profile"},{"model":"main/large","profile":"main:1","reason":"bad_request","message":"HTTP 400: Unknown field.","retry_after_s":null,"action":"fail"}],"warnings":[],"tenant":null,"resumes":null}','{"id":"1","prompt":"Please do it."}');
INSERT INTO "runs" VALUES('open','1','01a2b66f-23db-77c7-af12-7948829e08b3',0,1.79835706674620938302e+09,'{"plan":{"edition":2,"routes":["main/large"],"profiles":2,"selection":{"harness":"builtin","reason":"auto_builtin_fallback","candidates":[{"id":"codex-app-server","supported":false,"priority":0,"reason":"not_the_responses_protocol"}]},"lane":"main","tuning":{"thinking":null,"max_output_tokens":null,"switches":[],"dropped_tools":[],"max_images":null},"patience_s":900.0,"rotation_caps":{"overloaded":1,"rate_limit":1},"correction_caps":{"planning_only":2,"reasoning_only":2,"empty_response":1,"invalid_output":2},"max_duration_s":null,"max_steps":200,"max_total_tokens":null,"max_cost":null,"max_children":8,"attempt_timeout_s":3600.0,"compaction_timeout_s":900.0,"approval_timeout_s":86400.0,"client_tool_timeout_s":3600.0,"warnings":[],"agent":"default","tenant":null,"resumes":null,"paced":false,"heartbeat_timeout_s":7.0,"skips_waits":false,"long_history":2000},"agent_name":"default","agent":{"model":"main/large","fallbacks":[],"profiles":[],"instructions":"","bootstrap":null,"project_instructions":false,"instruction_file_chars":null,"thinking":null,"max_output_tokens":null,"temperature":null,"tools":["exec"],"approve":["exec"],"workspace":"/data/workspace","sandbox":null,"env":[],"if_busy":"followup","patience":900.0,"max_duration":null,"max_steps":200,"max_total_tokens":null,"max_cost":null,"harness":"auto","harness_fallback":"builtin","plugins":[],"timeouts":{"idle":120.0,"attempt":3600.0,"tool":300.0,"compaction":900.0,"approval":86400.0,"client_tool":3600.0},"rotations":{"overloaded":1,"rate_limit":1},"corrections":{"acknowledgement":true,"planning_only":true,"reasoning_only":true,"empty_response":true,"repetition":true},"delegate":{"agents":[],"max_depth":2,"max_children":8},"heartbeat":{"enabled":false,"every":1800.0,"poll":null,"active_hours":null,"timezone":null}},"providers":{"main":{"api":"openai-chat","base_url":"http://127.0.0.1:45325/main/v1","keys":[{"name":null,"env":"MAIN_KEY_1","file":null,"keychain":null,"command":null},{"name":null,"env":"MAIN_KEY_2","file":null,"keychain":null,"command":null}],"order":[],"max_concurrency":null,"limits":null,"key_header":null,"headers":{},"extra_body":{},"models":{"large":{"base_model":null,"context_window":100000,"max_output_tokens":null,"price":null,"limits":null,"extra_body":{}},"small":{"base_model":null,"context_window":100000,"max_output_tokens":null,"price":null,"limits":null,"extra_body":{}}},"cloud":null,"region":null,"project":null,"api_version":null,"aws_profile":null}},"mcp":{},"windows":{"main/large":100000},"system":"","tools":{"exec":{"spec":{"name":"exec","description":"Run a shell command in the workspace, and get its output and exit code. It cannot read input.\nBackground processes are stopped when it ends.","parameters":{"additionalProperties":false,"properties":{"command":{"minLength":1,"type":"string"},"timeout":{"anyOf":[{"minimum":0,"type":"number"},{"type":"null"}],"default":null,"description":"Seconds, to stop it sooner than usual."}},"required":["command"],"type":"object"}},"how":{"position":0,"index":0,"id":"","name":"exec","kind":"tool","needs_approval":true,"idempotent":false,"timeout_s":300.0,"on_main_queue":false},"fails_if_unknown":false,"may_waive_approval":false}},"workspace":"/data/workspace","requested_workspace":null,"confined":[],"sandbox":null,"origin":{},"locked_profile":null,"output_schema":null,"reports_progress":false,"tenancy":{"name":null,"budget":null,"keys":null,"skipped":[],"warnings":[]},"overrides":{}}',NULL,'{"id":"1","prompt":"Please do it."}');
CREATE TABLE sessions (
	id TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	current_key TEXT, 
	parent TEXT, 
	holder TEXT, 
	length INTEGER NOT NULL, 
	summary_at INTEGER, 
	state TEXT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	updated_at DOUBLE NOT NULL, tenant TEXT, 
	PRIMARY KEY (id), 
	UNIQUE (current_key)
);
INSERT INTO "sessions" VALUES('17470d37-4e99-472e-b06d-db8168633d01','compacted','compacted',NULL,NULL,5,5,'{"agent":"default","profiles":{"main":"main:1"},"harness":"builtin","harness_state":{},"warned":[]}',1.79835706572047543524e+09,1.79835706649419569966e+09,NULL);
INSERT INTO "sessions" VALUES('ef99d270-eeb4-450a-8710-3dd0429ea52f','failed','failed',NULL,NULL,1,NULL,'{"agent":"default","profiles":{"main":"main:1"},"harness":null,"harness_state":{},"warned":[]}',1.7983570665530564785e+09,1.79835706667562437053e+09,NULL);
INSERT INTO "sessions" VALUES('f869f576-d0b3-431b-bda5-bce941a8599a','open','open',NULL,'01a2b66f-23db-77c7-af12-7948829e08b3',2,NULL,'{"agent":"default","profiles":{"main":"main:1"},"harness":"builtin","harness_state":{},"warned":[]}',1.79835706674522829051e+09,1.79835706679542374607e+09,NULL);
CREATE TABLE spending (
	run TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	session TEXT NOT NULL, 
	model TEXT NOT NULL, 
	profile TEXT NOT NULL, 
	input BIGINT NOT NULL, 
	output BIGINT NOT NULL, 
	cache_read BIGINT NOT NULL, 
	cache_write BIGINT NOT NULL, 
	cost DOUBLE, 
	at DOUBLE NOT NULL, tenant TEXT, agent TEXT, 
	PRIMARY KEY (run, "key")
);
INSERT INTO "spending" VALUES('01a2b66f-1f66-7c16-b394-1f621e353e33','1.90272db8','compacted','main/large','main:1',562,10,0,0,NULL,1.79835706610386538502e+09,NULL,'default');
INSERT INTO "spending" VALUES('01a2b66f-2241-74c7-849c-f9447db0d1ee','1.e4fba87e','compacted','main/large','main:1',1126,10,0,0,NULL,1.79835706635119819637e+09,NULL,'default');
INSERT INTO "spending" VALUES('01a2b66f-2292-7bf2-8262-4cb0f011bf94','1.2b3c660a','compacted','main/large','main:1',717,10,0,0,NULL,1.79835706646189856525e+09,NULL,'default');
INSERT INTO "spending" VALUES('01a2b66f-23db-77c7-af12-7948829e08b3','1.208188a2','open','main/large','main:1',3,10,0,0,NULL,1.79835706679441452025e+09,NULL,'default');
CREATE TABLE steps (
	run TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	outcome TEXT NOT NULL, 
	PRIMARY KEY (run, "key")
);
INSERT INTO "steps" VALUES('01a2b66f-23db-77c7-af12-7948829e08b3','call:1','{"replied":{"usage":{"input":3,"output":10,"cache_read":0,"cache_write":0},"cost":null,"calls":[{"position":2,"index":0,"id":"call_0","name":"exec","kind":"tool","needs_approval":true,"idempotent":false,"timeout_s":300.0,"on_main_queue":false}],"flaw":null,"flaw_kind":null,"flaw_detail":"","report":null,"remark":"","arguments":{"call_0":{"command":"true"}},"side_effects":false,"paced":false,"position":2,"offset":0},"fault":null,"summary":""}');
CREATE TABLE totals (
	tenant TEXT NOT NULL, 
	period TEXT NOT NULL, 
	tokens BIGINT NOT NULL, 
	cost DOUBLE NOT NULL, 
	PRIMARY KEY (tenant, period)
);
CREATE TABLE waiters (
	run TEXT NOT NULL, 
	gate TEXT NOT NULL, 
	priority INTEGER NOT NULL, 
	tenant TEXT NOT NULL, 
	round BIGINT NOT NULL, 
	since DOUBLE NOT NULL, 
	tokens BIGINT NOT NULL, 
	expires DOUBLE NOT NULL, 
	PRIMARY KEY (run)
);
CREATE TABLE windows (
	model TEXT NOT NULL, 
	configured BIGINT NOT NULL, 
	stated BIGINT NOT NULL, 
	at DOUBLE NOT NULL, 
	PRIMARY KEY (model)
);
CREATE INDEX ix_sessions_key ON sessions ("key");
CREATE INDEX ix_runs_token ON runs (token);
CREATE INDEX ix_waiters_gate ON waiters (gate);
COMMIT;
