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
INSERT INTO "benches" VALUES('main:1','','84efb2f2b70b081c','billing','HTTP 402: Insufficient balance.',1,1.79835455288003826139e+09,1.79835515288003826143e+09);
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
INSERT INTO "entries" VALUES('c608a8ac-8a99-4eea-9f5a-4a79f6c13ef7',1,'01a2b648-c650-71e1-ab59-f238a732e2c8','prompt',619,1.79835455255016779898e+09,'{"kind":"prompt","text":"A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. ","images":[]}');
INSERT INTO "entries" VALUES('c608a8ac-8a99-4eea-9f5a-4a79f6c13ef7',2,'01a2b648-c650-71e1-ab59-f238a732e2c8','reply',6,1.79835455263357782366e+09,'{"kind":"reply","parts":[{"type":"text","text":"Done.","opaque":null}],"model":"main/large","api":"openai-chat","stop_reason":"end","usage":{"input":562,"output":10,"cache_read":0,"cache_write":0},"prefix":47836431}');
INSERT INTO "entries" VALUES('c608a8ac-8a99-4eea-9f5a-4a79f6c13ef7',3,'01a2b648-c768-7eb5-855d-827b20406595','prompt',619,1.7983545527066450119e+09,'{"kind":"prompt","text":"A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. A long remark. ","images":[]}');
INSERT INTO "entries" VALUES('c608a8ac-8a99-4eea-9f5a-4a79f6c13ef7',4,'01a2b648-c768-7eb5-855d-827b20406595','reply',6,1.79835455273459720606e+09,'{"kind":"reply","parts":[{"type":"text","text":"Done.","opaque":null}],"model":"main/large","api":"openai-chat","stop_reason":"end","usage":{"input":1126,"output":10,"cache_read":0,"cache_write":0},"prefix":1297989850}');
INSERT INTO "entries" VALUES('c07829ca-92bc-4741-824f-a5dc1e59e1cf',1,'01a2b648-c7ec-71a1-b4b9-9291764bcf62','prompt',8,1.79835455287090277675e+09,'{"kind":"prompt","text":"Please do it.","images":[]}');
INSERT INTO "entries" VALUES('35cbaaa5-7d40-4cf8-be3f-fb228299f2c5',1,'01a2b648-c8d0-75ba-ae07-3eb4aad775b4','prompt',8,1.79835455308322834967e+09,'{"kind":"prompt","text":"Please do it.","images":[]}');
INSERT INTO "entries" VALUES('35cbaaa5-7d40-4cf8-be3f-fb228299f2c5',2,'01a2b648-c8d0-75ba-ae07-3eb4aad775b4','reply',12,1.79835455313361191752e+09,'{"kind":"reply","parts":[{"type":"call","id":"call_0","name":"exec","arguments":{"command":"true"},"problem":null,"opaque":null}],"model":"main/large","api":"openai-chat","stop_reason":"end","usage":{"input":3,"output":10,"cache_read":0,"cache_write":0},"prefix":3971813308}');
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
INSERT INTO "identity" VALUES('1a3ffeeeff2a41a3907bfe0e0f76fcd6',2);
CREATE TABLE profiles (
	profile TEXT NOT NULL, 
	used_at DOUBLE NOT NULL, 
	PRIMARY KEY (profile)
);
INSERT INTO "profiles" VALUES('main:1',1.79835455288029408453e+09);
INSERT INTO "profiles" VALUES('main:2',1.79835455319761800766e+09);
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
INSERT INTO "runs" VALUES('compacted','aad9627aa70f','01a2b648-c650-71e1-ab59-f238a732e2c8',0,1.79835455254107761378e+09,NULL,'{"run":"compacted@aad9627aa70f","session":"compacted","status":"completed","text":"Done.","output":null,"error":null,"stop_reason":"end","model":"main/large","profile":"main:1","harness":"builtin","usage":{"input":562,"output":10,"cache_read":0,"cache_write":0},"last_call_usage":{"input":562,"output":10,"cache_read":0,"cache_write":0},"cost":null,"compactions":0,"replay_invalid":false,"liveness":"working","failures":[],"warnings":[],"tenant":null,"resumes":null}',NULL);
INSERT INTO "runs" VALUES('compacted','24811a64ba3d','01a2b648-c768-7eb5-855d-827b20406595',0,1.79835455270641636849e+09,NULL,'{"run":"compacted@24811a64ba3d","session":"compacted","status":"completed","text":"Done.","output":null,"error":null,"stop_reason":"end","model":"main/large","profile":"main:1","harness":"builtin","usage":{"input":1126,"output":10,"cache_read":0,"cache_write":0},"last_call_usage":{"input":1126,"output":10,"cache_read":0,"cache_write":0},"cost":null,"compactions":0,"replay_invalid":false,"liveness":"working","failures":[],"warnings":[],"tenant":null,"resumes":null}',NULL);
INSERT INTO "runs" VALUES('compacted','f035781ba813','01a2b648-c7bc-78ce-b509-cec0354b7d4b',0,1.79835455280519604685e+09,'{"plan":{"edition":2,"routes":["main/large"],"profiles":2,"selection":{"harness":"builtin","reason":"pinned","candidates":[]},"lane":"main","tuning":{"thinking":null,"max_output_tokens":null,"switches":[],"dropped_tools":[],"max_images":null},"patience_s":900.0,"rotation_caps":{"overloaded":1,"rate_limit":1},"correction_caps":{"planning_only":2,"reasoning_only":2,"empty_response":1,"invalid_output":2},"max_duration_s":null,"max_steps":200,"max_total_tokens":null,"max_cost":null,"max_children":8,"attempt_timeout_s":3600.0,"compaction_timeout_s":900.0,"approval_timeout_s":86400.0,"client_tool_timeout_s":3600.0,"warnings":[],"agent":"default","tenant":null,"resumes":null,"paced":false,"heartbeat_timeout_s":7.0,"skips_waits":false,"long_history":2000},"agent_name":"default","agent":{"model":"main/large","fallbacks":[],"profiles":[],"instructions":"","bootstrap":null,"project_instructions":false,"instruction_file_chars":null,"thinking":null,"max_output_tokens":null,"temperature":null,"tools":["exec"],"approve":["exec"],"workspace":"/data/workspace","sandbox":null,"env":[],"if_busy":"followup","patience":900.0,"max_duration":null,"max_steps":200,"max_total_tokens":null,"max_cost":null,"harness":"auto","harness_fallback":"builtin","plugins":[],"timeouts":{"idle":120.0,"attempt":3600.0,"tool":300.0,"compaction":900.0,"approval":86400.0,"client_tool":3600.0},"rotations":{"overloaded":1,"rate_limit":1},"corrections":{"acknowledgement":true,"planning_only":true,"reasoning_only":true,"empty_response":true,"repetition":true},"delegate":{"agents":[],"max_depth":2,"max_children":8},"heartbeat":{"enabled":false,"every":1800.0,"poll":null,"active_hours":null,"timezone":null}},"providers":{"main":{"api":"openai-chat","base_url":"http://127.0.0.1:45965/main/v1","keys":[{"name":null,"env":"MAIN_KEY_1","file":null,"keychain":null,"command":null},{"name":null,"env":"MAIN_KEY_2","file":null,"keychain":null,"command":null}],"order":[],"max_concurrency":null,"limits":null,"key_header":null,"headers":{},"extra_body":{},"models":{"large":{"base_model":null,"context_window":100000,"max_output_tokens":null,"price":null,"limits":null,"extra_body":{}},"small":{"base_model":null,"context_window":100000,"max_output_tokens":null,"price":null,"limits":null,"extra_body":{}}},"cloud":null,"region":null,"project":null,"api_version":null,"aws_profile":null}},"mcp":{},"windows":{"main/large":100000},"system":"","tools":{"exec":{"spec":{"name":"exec","description":"Run a shell command in the workspace, and get its output and exit code. It cannot read input.\nBackground processes are stopped when it ends.","parameters":{"additionalProperties":false,"properties":{"command":{"minLength":1,"type":"string"},"timeout":{"anyOf":[{"minimum":0,"type":"number"},{"type":"null"}],"default":null,"description":"Seconds, to stop it sooner than usual."}},"required":["command"],"type":"object"}},"how":{"position":0,"index":0,"id":"","name":"exec","kind":"tool","needs_approval":true,"idempotent":false,"timeout_s":300.0,"on_main_queue":false},"fails_if_unknown":false,"may_waive_approval":false}},"workspace":"/data/workspace","requested_workspace":null,"confined":[],"sandbox":null,"origin":{},"locked_profile":null,"output_schema":null,"reports_progress":false,"tenancy":{"name":null,"budget":null,"keys":null,"skipped":[],"warnings":[]},"overrides":{}}',NULL,NULL);
INSERT INTO "runs" VALUES('failed','1','01a2b648-c7ec-71a1-b4b9-9291764bcf62',0,1.79835455287068724634e+09,NULL,'{"run":"failed@1","session":"failed","status":"failed","text":"","output":null,"error":{"reason":"bad_request","message":"main/large (bad_request): HTTP 400: Unknown field.\nMend what the provider objects to, or add a fallback model."},"stop_reason":null,"model":null,"profile":null,"harness":"builtin","usage":{"input":0,"output":0,"cache_read":0,"cache_write":0},"last_call_usage":{"input":0,"output":0,"cache_read":0,"cache_write":0},"cost":0.0,"compactions":0,"replay_invalid":false,"liveness":"blocked","failures":[{"model":"main/large","profile":"main:2","reason":"bad_request","message":"HTTP 400: Unknown field.","retry_after_s":null,"action":"fail"}],"warnings":[],"tenant":null,"resumes":null}','{"id":"1","prompt":"Please do it."}');
INSERT INTO "runs" VALUES('open','1','01a2b648-c8d0-75ba-ae07-3eb4aad775b4',0,1.79835455308306288715e+09,'{"plan":{"edition":2,"routes":["main/large"],"profiles":2,"selection":{"harness":"builtin","reason":"auto_builtin_fallback","candidates":[{"id":"codex-app-server","supported":false,"priority":0,"reason":"not_the_responses_protocol"}]},"lane":"main","tuning":{"thinking":null,"max_output_tokens":null,"switches":[],"dropped_tools":[],"max_images":null},"patience_s":900.0,"rotation_caps":{"overloaded":1,"rate_limit":1},"correction_caps":{"planning_only":2,"reasoning_only":2,"empty_response":1,"invalid_output":2},"max_duration_s":null,"max_steps":200,"max_total_tokens":null,"max_cost":null,"max_children":8,"attempt_timeout_s":3600.0,"compaction_timeout_s":900.0,"approval_timeout_s":86400.0,"client_tool_timeout_s":3600.0,"warnings":[],"agent":"default","tenant":null,"resumes":null,"paced":false,"heartbeat_timeout_s":7.0,"skips_waits":false,"long_history":2000},"agent_name":"default","agent":{"model":"main/large","fallbacks":[],"profiles":[],"instructions":"","bootstrap":null,"project_instructions":false,"instruction_file_chars":null,"thinking":null,"max_output_tokens":null,"temperature":null,"tools":["exec"],"approve":["exec"],"workspace":"/data/workspace","sandbox":null,"env":[],"if_busy":"followup","patience":900.0,"max_duration":null,"max_steps":200,"max_total_tokens":null,"max_cost":null,"harness":"auto","harness_fallback":"builtin","plugins":[],"timeouts":{"idle":120.0,"attempt":3600.0,"tool":300.0,"compaction":900.0,"approval":86400.0,"client_tool":3600.0},"rotations":{"overloaded":1,"rate_limit":1},"corrections":{"acknowledgement":true,"planning_only":true,"reasoning_only":true,"empty_response":true,"repetition":true},"delegate":{"agents":[],"max_depth":2,"max_children":8},"heartbeat":{"enabled":false,"every":1800.0,"poll":null,"active_hours":null,"timezone":null}},"providers":{"main":{"api":"openai-chat","base_url":"http://127.0.0.1:45965/main/v1","keys":[{"name":null,"env":"MAIN_KEY_1","file":null,"keychain":null,"command":null},{"name":null,"env":"MAIN_KEY_2","file":null,"keychain":null,"command":null}],"order":[],"max_concurrency":null,"limits":null,"key_header":null,"headers":{},"extra_body":{},"models":{"large":{"base_model":null,"context_window":100000,"max_output_tokens":null,"price":null,"limits":null,"extra_body":{}},"small":{"base_model":null,"context_window":100000,"max_output_tokens":null,"price":null,"limits":null,"extra_body":{}}},"cloud":null,"region":null,"project":null,"api_version":null,"aws_profile":null}},"mcp":{},"windows":{"main/large":100000},"system":"","tools":{"exec":{"spec":{"name":"exec","description":"Run a shell command in the workspace, and get its output and exit code. It cannot read input.\nBackground processes are stopped when it ends.","parameters":{"additionalProperties":false,"properties":{"command":{"minLength":1,"type":"string"},"timeout":{"anyOf":[{"minimum":0,"type":"number"},{"type":"null"}],"default":null,"description":"Seconds, to stop it sooner than usual."}},"required":["command"],"type":"object"}},"how":{"position":0,"index":0,"id":"","name":"exec","kind":"tool","needs_approval":true,"idempotent":false,"timeout_s":300.0,"on_main_queue":false},"fails_if_unknown":false,"may_waive_approval":false}},"workspace":"/data/workspace","requested_workspace":null,"confined":[],"sandbox":null,"origin":{},"locked_profile":null,"output_schema":null,"reports_progress":false,"tenancy":{"name":null,"budget":null,"keys":null,"skipped":[],"warnings":[]},"overrides":{}}',NULL,'{"id":"1","prompt":"Please do it."}');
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
INSERT INTO "sessions" VALUES('c608a8ac-8a99-4eea-9f5a-4a79f6c13ef7','compacted','compacted',NULL,'01a2b648-c7bc-78ce-b509-cec0354b7d4b',4,NULL,'{"agent":"default","profiles":{"main":"main:2"},"harness":"builtin","harness_state":{},"warned":[]}',1.79835455253847575191e+09,1.7983545528054378032e+09,NULL);
INSERT INTO "sessions" VALUES('c07829ca-92bc-4741-824f-a5dc1e59e1cf','failed','failed',NULL,NULL,1,NULL,'{"agent":"default","profiles":{"main":"main:2"},"harness":null,"harness_state":{},"warned":[]}',1.79835455286978435516e+09,1.79835455298048949241e+09,NULL);
INSERT INTO "sessions" VALUES('35cbaaa5-7d40-4cf8-be3f-fb228299f2c5','open','open',NULL,'01a2b648-c8d0-75ba-ae07-3eb4aad775b4',2,NULL,'{"agent":"default","profiles":{"main":"main:2"},"harness":"builtin","harness_state":{},"warned":[]}',1.79835455308208417898e+09,1.79835455313361191752e+09,NULL);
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
INSERT INTO "spending" VALUES('01a2b648-c650-71e1-ab59-f238a732e2c8','1.784374ff','compacted','main/large','main:1',562,10,0,0,NULL,1.79835455263085770612e+09,NULL,'default');
INSERT INTO "spending" VALUES('01a2b648-c768-7eb5-855d-827b20406595','1.9cc11b16','compacted','main/large','main:1',1126,10,0,0,NULL,1.79835455273375630375e+09,NULL,'default');
INSERT INTO "spending" VALUES('01a2b648-c7bc-78ce-b509-cec0354b7d4b','2.0bbd0926','compacted','main/large','main:2',717,10,0,0,NULL,1.79835455297669601438e+09,NULL,'default');
INSERT INTO "spending" VALUES('01a2b648-c7bc-78ce-b509-cec0354b7d4b','3.e305278d','compacted','main/large','main:2',717,10,0,0,NULL,1.7983545530791573524e+09,NULL,'default');
INSERT INTO "spending" VALUES('01a2b648-c8d0-75ba-ae07-3eb4aad775b4','1.77d695e2','open','main/large','main:2',3,10,0,0,NULL,1.79835455313214063639e+09,NULL,'default');
INSERT INTO "spending" VALUES('01a2b648-c7bc-78ce-b509-cec0354b7d4b','4.34bec9fd','compacted','main/large','main:2',717,10,0,0,NULL,1.79835455319413733479e+09,NULL,'default');
CREATE TABLE steps (
	run TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	outcome TEXT NOT NULL, 
	PRIMARY KEY (run, "key")
);
INSERT INTO "steps" VALUES('01a2b648-c7bc-78ce-b509-cec0354b7d4b','call:1','{"replied":null,"fault":{"diagnosis":{"reason":"billing","message":"HTTP 402: Insufficient balance.","status":402,"in_stream":false,"idle":false,"usage":{"input":0,"output":0,"cache_read":0,"cache_write":0},"retry_after_s":null,"limits":null,"context_limit":null,"prompt_tokens":null,"thinking_levels":null,"rejected":null,"output_limit":null,"image_edge_limit":null,"image_count_limit":null,"refused_tool":null,"malformed_call":false,"switch":null},"keys":{"usable":["main:2"],"due_in_s":null,"trouble":null,"dead":{"main:1":1798354552.8800383}},"cost":null,"sizes":null,"predicted":false,"paced":false,"slowed":false,"down":false,"refreshable":false,"repetition":null,"side_effects":false},"summary":""}');
INSERT INTO "steps" VALUES('01a2b648-c7bc-78ce-b509-cec0354b7d4b','call:2','{"replied":null,"fault":{"diagnosis":{"reason":"invalid_output","message":"The model carried on with the work, and wrote no summary.","status":null,"in_stream":false,"idle":false,"usage":{"input":717,"output":10,"cache_read":0,"cache_write":0},"retry_after_s":null,"limits":null,"context_limit":null,"prompt_tokens":null,"thinking_levels":null,"rejected":null,"output_limit":null,"image_edge_limit":null,"image_count_limit":null,"refused_tool":null,"malformed_call":false,"switch":null},"keys":{"usable":["main:2"],"due_in_s":null,"trouble":null,"dead":{"main:1":1798354552.8800383}},"cost":null,"sizes":null,"predicted":false,"paced":false,"slowed":false,"down":false,"refreshable":false,"repetition":null,"side_effects":false},"summary":""}');
INSERT INTO "steps" VALUES('01a2b648-c7bc-78ce-b509-cec0354b7d4b','call:3','{"replied":null,"fault":{"diagnosis":{"reason":"invalid_output","message":"The model carried on with the work, and wrote no summary.","status":null,"in_stream":false,"idle":false,"usage":{"input":717,"output":10,"cache_read":0,"cache_write":0},"retry_after_s":null,"limits":null,"context_limit":null,"prompt_tokens":null,"thinking_levels":null,"rejected":null,"output_limit":null,"image_edge_limit":null,"image_count_limit":null,"refused_tool":null,"malformed_call":false,"switch":null},"keys":{"usable":["main:2"],"due_in_s":null,"trouble":null,"dead":{"main:1":1798354552.8800383}},"cost":null,"sizes":null,"predicted":false,"paced":false,"slowed":false,"down":false,"refreshable":false,"repetition":null,"side_effects":false},"summary":""}');
INSERT INTO "steps" VALUES('01a2b648-c8d0-75ba-ae07-3eb4aad775b4','call:1','{"replied":{"usage":{"input":3,"output":10,"cache_read":0,"cache_write":0},"cost":null,"calls":[{"position":2,"index":0,"id":"call_0","name":"exec","kind":"tool","needs_approval":true,"idempotent":false,"timeout_s":300.0,"on_main_queue":false}],"flaw":null,"flaw_kind":null,"flaw_detail":"","report":null,"remark":"","arguments":{"call_0":{"command":"true"}},"side_effects":false,"paced":false,"position":2,"offset":0},"fault":null,"summary":""}');
INSERT INTO "steps" VALUES('01a2b648-c7bc-78ce-b509-cec0354b7d4b','call:4','{"replied":null,"fault":{"diagnosis":{"reason":"invalid_output","message":"The model carried on with the work, and wrote no summary.","status":null,"in_stream":false,"idle":false,"usage":{"input":717,"output":10,"cache_read":0,"cache_write":0},"retry_after_s":null,"limits":null,"context_limit":null,"prompt_tokens":null,"thinking_levels":null,"rejected":null,"output_limit":null,"image_edge_limit":null,"image_count_limit":null,"refused_tool":null,"malformed_call":false,"switch":null},"keys":{"usable":["main:2"],"due_in_s":null,"trouble":null,"dead":{"main:1":1798354552.8800383}},"cost":null,"sizes":null,"predicted":false,"paced":false,"slowed":false,"down":false,"refreshable":false,"repetition":null,"side_effects":false},"summary":""}');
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
