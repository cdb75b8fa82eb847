BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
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
INSERT INTO "benches" VALUES('main:1','','84efb2f2b70b081c','billing','HTTP 402: Insufficient balance.',1,1.79835119172708678245e+09,1.79835179172708678248e+09);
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
INSERT INTO "entries" VALUES('b0d8f4f1-1e3b-4964-847e-672214b1b6d1',1,'01a2b615-7d08-7ecd-922b-a0a2e343c94e','prompt',619,1.79835119135184955596e+09,'{"kind":"prompt","text":"A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. ","images":[]}');
INSERT INTO "entries" VALUES('b0d8f4f1-1e3b-4964-847e-672214b1b6d1',2,'01a2b615-7d08-7ecd-922b-a0a2e343c94e','reply',6,1.79835119140619087221e+09,'{"kind":"reply","parts":[{"type":"text","text":"Done.","opaque":null}],"model":"main/large","api":"openai-chat","stop_reason":"end","usage":{"input":562,"output":10,"cache_read":0,"cache_write":0},"prefix":47836431}');
INSERT INTO "entries" VALUES('b0d8f4f1-1e3b-4964-847e-672214b1b6d1',3,'01a2b615-7da0-72cf-9b50-0d7db296575f','prompt',619,1.79835119148285984993e+09,'{"kind":"prompt","text":"A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. ","images":[]}');
INSERT INTO "entries" VALUES('b0d8f4f1-1e3b-4964-847e-672214b1b6d1',4,'01a2b615-7da0-72cf-9b50-0d7db296575f','reply',6,1.79835119151130604746e+09,'{"kind":"reply","parts":[{"type":"text","text":"Done.","opaque":null}],"model":"main/large","api":"openai-chat","stop_reason":"end","usage":{"input":1126,"output":10,"cache_read":0,"cache_write":0},"prefix":1297989850}');
INSERT INTO "entries" VALUES('f4cf8cce-320c-4436-866c-ebdd686d4b75',1,'01a2b615-7e24-7d54-b6fa-591f49a8b990','prompt',8,1.79835119166333436968e+09,'{"kind":"prompt","text":"Please do it.","images":[]}');
INSERT INTO "entries" VALUES('5047d46a-cfb6-4817-b10b-217e4c655a71',1,'01a2b615-7f41-7ab8-a4f7-10c57b4437c6','prompt',8,1.79835119191837334629e+09,'{"kind":"prompt","text":"Please do it.","images":[]}');
INSERT INTO "entries" VALUES('5047d46a-cfb6-4817-b10b-217e4c655a71',2,'01a2b615-7f41-7ab8-a4f7-10c57b4437c6','reply',12,1.79835119196151256562e+09,'{"kind":"reply","parts":[{"type":"call","id":"call_0","name":"exec","arguments":{"command":"true"},"problem":null,"opaque":null}],"model":"main/large","api":"openai-chat","stop_reason":"end","usage":{"input":3,"output":10,"cache_read":0,"cache_write":0},"prefix":3971813308}');
CREATE TABLE profiles (
	profile TEXT NOT NULL, 
	used_at DOUBLE NOT NULL, 
	PRIMARY KEY (profile)
);
INSERT INTO "profiles" VALUES('main:1',1.79835119173429822917e+09);
INSERT INTO "profiles" VALUES('main:2',1.79835119193205738067e+09);
CREATE TABLE runs (
	session TEXT NOT NULL, 
	id TEXT NOT NULL, 
	token TEXT NOT NULL, 
	steering BOOLEAN NOT NULL, 
	at DOUBLE NOT NULL, 
	setup TEXT, 
	result TEXT, 
	PRIMARY KEY (session, id)
);
INSERT INTO "runs" VALUES('compacted','98fd640a9de2','01a2b615-7d08-7ecd-922b-a0a2e343c94e',0,1.79835119135135793684e+09,NULL,'{"run":"compacted@98fd640a9de2","session":"compacted","status":"completed","text":"Done.","output":null,"error":null,"stop_reason":"end","model":"main/large","profile":"main:1","harness":"builtin","usage":{"input":562,"output":10,"cache_read":0,"cache_write":0},"last_call_usage":{"input":562,"output":10,"cache_read":0,"cache_write":0},"cost":null,"compactions":0,"replay_invalid":false,"liveness":"working","failures":[],"warnings":[]}');
INSERT INTO "runs" VALUES('compacted','b4558ba684bf','01a2b615-7da0-72cf-9b50-0d7db296575f',0,1.79835119148249602313e+09,NULL,'{"run":"compacted@b4558ba684bf","session":"compacted","status":"completed","text":"Done.","output":null,"error":null,"stop_reason":"end","model":"main/large","profile":"main:1","harness":"builtin","usage":{"input":1126,"output":10,"cache_read":0,"cache_write":0},"last_call_usage":{"input":1126,"output":10,"cache_read":0,"cache_write":0},"cost":null,"compactions":0,"replay_invalid":false,"liveness":"working","failures":[],"warnings":[]}');
INSERT INTO "runs" VALUES('compacted','f3b8597b565f','01a2b615-7e06-751c-b5f5-793a002db811',0,1.79835119159101772309e+09,NULL,'{"run":"compacted@f3b8597b565f","session":"compacted","status":"failed","text":"","output":null,"error":{"reason":"compaction_failed","message":"guard_blocked: the model''s summary is empty"},"stop_reason":null,"model":null,"profile":null,"harness":"builtin","usage":{"input":717,"output":10,"cache_read":0,"cache_write":0},"last_call_usage":{"input":0,"output":0,"cache_read":0,"cache_write":0},"cost":null,"compactions":0,"replay_invalid":true,"liveness":"paused","failures":[{"model":"main/large","profile":"main:1","reason":"billing","message":"HTTP 402: Insufficient balance.","retry_after_s":null,"action":"rotate_profile"}],"warnings":[]}');
INSERT INTO "runs" VALUES('failed','1','01a2b615-7e24-7d54-b6fa-591f49a8b990',0,1.79835119166298937798e+09,NULL,'{"run":"failed@1","session":"failed","status":"failed","text":"","output":null,"error":{"reason":"bad_request","message":"main/large (bad_request): HTTP 400: Unknown field.\nMend what the provider objects to, or add a fallback model."},"stop_reason":null,"model":null,"profile":null,"harness":"builtin","usage":{"input":0,"output":0,"cache_read":0,"cache_write":0},"last_call_usage":{"input":0,"output":0,"cache_read":0,"cache_write":0},"cost":0.0,"compactions":0,"replay_invalid":false,"liveness":"blocked","failures":[{"model":"main/large","profile":"main:2","reason":"bad_request","message":"HTTP 400: Unknown field.","retry_after_s":null,"action":"fail"}],"warnings":[]}');
INSERT INTO "runs" VALUES('open','1','01a2b615-7f41-7ab8-a4f7-10c57b4437c6',0,1.79835119191805052757e+09,'{"plan":{"routes":["main/large"],"profiles":2,"selection":{"harness":"builtin","reason":"auto_builtin_fallback","candidates":[{"id":"codex-app-server","supported":false,"priority":0,"reason":"codex_cli_not_found"}]},"lane":"main","tuning":{"thinking":null,"max_output_tokens":null,"switches":[]},"patience_s":900.0,"rotation_caps":{"overloaded":1,"rate_limit":1},"correction_caps":{"planning_only":2,"reasoning_only":2,"empty_response":1,"invalid_output":2},"max_duration_s":null,"max_steps":200,"max_total_tokens":null,"max_cost":null,"max_children":8,"attempt_timeout_s":3600.0,"compaction_timeout_s":900.0,"approval_timeout_s":86400.0,"client_tool_timeout_s":3600.0,"warnings":[]},"agent_name":"default","agent":{"model":"main/large","fallbacks":[],"profiles":[],"instructions":"","bootstrap":null,"thinking":null,"max_output_tokens":null,"temperature":null,"tools":["exec"],"approve":["exec"],"workspace":"/data/workspace","env":[],"if_busy":"followup","patience":900.0,"max_duration":null,"max_steps":200,"max_total_tokens":null,"max_cost":null,"harness":"auto","harness_fallback":"builtin","plugins":[],"timeouts":{"idle":120.0,"attempt":3600.0,"tool":300.0,"compaction":900.0,"approval":86400.0,"client_tool":3600.0},"rotations":{"overloaded":1,"rate_limit":1},"corrections":{"acknowledgement":true,"planning_only":true,"reasoning_only":true,"empty_response":true},"delegate":{"agents":[],"max_depth":2,"max_children":8},"heartbeat":{"enabled":false,"every":1800.0,"poll":null,"active_hours":null,"timezone":null}},"providers":{"main":{"api":"openai-chat","base_url":"http://127.0.0.1:36745/main/v1","keys":[{"name":null,"env":"MAIN_KEY_1","file":null,"keychain":null,"command":null},{"name":null,"env":"MAIN_KEY_2","file":null,"keychain":null,"command":null}],"order":[],"max_concurrency":null,"headers":{},"models":{"large":{"context_window":100000,"max_output_tokens":null,"price":null},"small":{"context_window":100000,"max_output_tokens":null,"price":null}}}},"mcp":{},"windows":{"main/large":100000},"system":"","tools":{"exec":{"spec":{"name":"exec","description":"Run a shell command in the workspace, and get its output and exit code. It cannot read input.\nBackground processes are stopped when it ends.","parameters":{"additionalProperties":false,"properties":{"command":{"minLength":1,"type":"string"},"timeout":{"anyOf":[{"minimum":0,"type":"number"},{"type":"null"}],"default":null,"description":"Seconds, to stop it sooner than usual."}},"required":["command"],"type":"object"}},"how":{"position":0,"index":0,"id":"","name":"exec","kind":"tool","needs_approval":true,"idempotent":false,"timeout_s":300.0},"fails_if_unknown":false}},"workspace":"/data/workspace","requested_workspace":null,"confined":[],"origin":{},"locked_profile":null,"output_schema":null,"reports_progress":false}',NULL);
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
	updated_at DOUBLE NOT NULL, 
	PRIMARY KEY (id), 
	UNIQUE (current_key)
);
INSERT INTO "sessions" VALUES('b0d8f4f1-1e3b-4964-847e-672214b1b6d1','compacted','compacted',NULL,NULL,4,NULL,'{"agent":"default","profiles":{"main":"main:2"},"harness":"builtin","harness_state":{},"warned":[]}',1.79835119134977078434e+09,1.79835119190874981884e+09);
INSERT INTO "sessions" VALUES('f4cf8cce-320c-4436-866c-ebdd686d4b75','failed','failed',NULL,NULL,1,NULL,'{"agent":"default","profiles":{"main":"main:2"},"harness":null,"harness_state":{},"warned":[]}',1.79835119166181302066e+09,1.79835119179593896868e+09);
INSERT INTO "sessions" VALUES('5047d46a-cfb6-4817-b10b-217e4c655a71','open','open',NULL,'01a2b615-7f41-7ab8-a4f7-10c57b4437c6',2,NULL,'{"agent":"default","profiles":{"main":"main:2"},"harness":"builtin","harness_state":{},"warned":[]}',1.79835119191528916351e+09,1.79835119196151256562e+09);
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
	at DOUBLE NOT NULL, 
	PRIMARY KEY (run, "key")
);
INSERT INTO "spending" VALUES('01a2b615-7d08-7ecd-922b-a0a2e343c94e','1','compacted','main/large','main:1',562,10,0,0,NULL,1.79835119140402817728e+09);
INSERT INTO "spending" VALUES('01a2b615-7da0-72cf-9b50-0d7db296575f','1','compacted','main/large','main:1',1126,10,0,0,NULL,1.79835119151036238677e+09);
INSERT INTO "spending" VALUES('01a2b615-7e06-751c-b5f5-793a002db811','2','compacted','main/large','main:2',717,10,0,0,NULL,1.79835119184444546698e+09);
INSERT INTO "spending" VALUES('01a2b615-7f41-7ab8-a4f7-10c57b4437c6','1','open','main/large','main:2',3,10,0,0,NULL,1.79835119196046209341e+09);
CREATE TABLE steps (
	run TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	outcome TEXT NOT NULL, 
	PRIMARY KEY (run, "key")
);
INSERT INTO "steps" VALUES('01a2b615-7f41-7ab8-a4f7-10c57b4437c6','call:1','{"replied":{"usage":{"input":3,"output":10,"cache_read":0,"cache_write":0},"cost":null,"calls":[{"position":2,"index":0,"id":"call_0","name":"exec","kind":"tool","needs_approval":true,"idempotent":false,"timeout_s":300.0}],"flaw":null,"flaw_detail":"","report":null,"side_effects":false,"offset":0},"fault":null,"summary":""}');
CREATE TABLE windows (
	model TEXT NOT NULL, 
	configured BIGINT NOT NULL, 
	stated BIGINT NOT NULL, 
	at DOUBLE NOT NULL, 
	PRIMARY KEY (model)
);
CREATE INDEX ix_sessions_key ON sessions ("key");
CREATE INDEX ix_runs_token ON runs (token);
COMMIT;
