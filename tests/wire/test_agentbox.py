"""AgentBox's API. tests/interop has it with the real Claude Code, and against its OpenAPI document."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

from agentbox_case import AgentBoxCase, form, next_event, skill_archive, texts
from clients import CLOSE, PING, PONG, TEXT, connect, frame, read_to_end
from engine import IMAGE, Engine
from harness import AGENT, KEY, eventually, own_address
from origin import Origin
from skill_case import named

UNKNOWN = "/api/containers/00000000-0000-4000-8000-000000000000"
REPORT = {
    "status": "running",
    "progress": 0.25,
    "current_step": "tests",
    "logs": [],
    "timestamp": "2026-01-02T03:04:05Z",
}


class Containers(AgentBoxCase):
    def sandboxes(self):
        return self.broker.call("sandbox.list", session=None, protocol=2)["sandboxes"]

    def test_a_container_outlives_the_broker_and_leaves_nothing_when_deleted(self):
        self.serve()
        box = self.create(task=None, description="say 'hi'", idle_timeout=600, env={"TASK": "x", "COLOUR": "red"})
        self.api("POST", f"{box}/status", REPORT)
        before = self.api("GET", box).json
        self.broker.crash()
        record = self.api("GET", box).json
        self.assertEqual(record, before)
        wanted = {"task": "say 'hi'", "description": "say 'hi'", "status": "Running", "skill_ids": "[]"}
        wanted |= {"idle_timeout": 600, "max_lifetime": 3600, "progress": 0.25, "current_step": "tests"}
        self.assertEqual({key: record[key] for key in wanted}, wanted)
        said = texts(self.query(box, 'say "$TASK $COLOUR $CONTAINER_ID $PWD"; result'))
        self.assertEqual(said, [f"say 'hi' red {record['id']} /workspace"])
        self.assertGreater(self.api("GET", box).json["last_activity"], record["last_activity"])
        self.assertEqual(self.api("DELETE", box, status=204).text, "")
        self.api("GET", box, status=404)
        self.assertEqual(self.sandboxes(), [])
        self.assertEqual(self.broker.call("context.keys", session="@sandboxes", protocol=2)["keys"], [])
        eventually(lambda: not list(self.broker.data.glob("sandboxes/*")))

    def test_lists_are_searched_filtered_sorted_and_paged(self):
        self.serve()
        boxes = [self.create(task) for task in ["pear 100%", "Apple", "fig"]]
        self.broker.call("sandbox.create", {"name": "agent-other"}, session=None, protocol=2)
        self.api("POST", f"{boxes[2]}/status", {**REPORT, "status": "failed"})
        self.api("POST", f"{boxes[0]}/status", REPORT)
        for query, tasks in {
            "": ["fig", "Apple", "pear 100%"],
            "sort_by=task&sort_order=asc": ["Apple", "fig", "pear 100%"],
            "sort_by=last_activity": ["pear 100%", "fig", "Apple"],
            "sort_by=status&sort_order=asc&per_page=1": ["fig"],
            "sort_by=unheard-of&page=2&per_page=2": ["pear 100%"],
            "status=Failed": ["fig"],
            "status=&search=aPP": ["Apple"],
            "search=%25": ["pear 100%"],
            "search=r+1": ["pear 100%"],
            f"search={boxes[1][-12:]}": ["Apple"],
            "page=9": [],
        }.items():
            self.assertEqual([row["task"] for row in self.api("GET", f"/api/containers?{query}").json["data"]], tasks)
        for query, numbers in {"page=-1&per_page=0": [3, 1, 1, 3], "per_page=500": [3, 1, 100, 1]}.items():
            self.assertEqual(list(self.api("GET", f"/api/containers?{query}").json.values())[1:], numbers)
        self.assertEqual(self.api("GET", "/api/containers?page=x", status=400).text, "page must be a whole number")
        self.assertEqual(self.api("GET", "/api/stats").json, {"total": 3, "by_status": {"Running": 2, "Failed": 1}})

    def test_states_follow_reports_and_timeouts_and_a_query_is_activity(self):
        self.serve()
        idle, busy, old = self.create(idle_timeout=1), self.create(idle_timeout=2), self.create(max_lifetime=1)
        self.assertEqual(self.query(busy, "sleep 2.6; result")[-1]["type"], "result")
        eventually(lambda: {self.status(idle), self.status(old)} == {"Stopped"})
        self.assertIn("idle", self.api("GET", idle).json["summary"])
        self.assertIn("is not running", self.api("POST", f"{old}/query", {"prompt": "x"}, status=400).text)
        box = self.create()
        self.api("POST", f"{box}/status", {**REPORT, "status": "idle"})
        self.assertEqual(self.status(box), "Idle")
        self.query(box, "result")
        self.assertEqual(self.status(box), "Running")
        for status in "completed", "running":
            self.api("POST", f"{box}/status", {**REPORT, "status": status})
            self.assertEqual(self.status(box), "Stopped")

    def test_it_is_creating_and_stopping_while_the_provider_works(self):
        self.serve()
        hanging = Origin(answer=lambda request: release.result() and request.reply(b"", status=404))
        self.addCleanup(hanging.close)
        with ThreadPoolExecutor() as pool:
            release = pool.submit(eventually, lambda: self.api("GET", "/api/containers?status=Stopping").json["total"])
            body = {"task": "t", "skill_repos": [f"{hanging.url}/x.git"]}
            creation = pool.submit(self.open, "POST", "/api/containers", body)
            [record] = eventually(lambda: self.api("GET", "/api/containers?status=Creating").json["data"])
            self.api("DELETE", f"/api/containers/{record['id']}", status=204)
            creation.result()
        self.assertEqual(self.api("GET", "/api/stats").json["total"], 0)

    def test_bad_requests_say_why_in_plain_text_and_leave_nothing(self):
        self.serve(AGENT_IMAGE=str(self.directory / "no-such-image"))
        for body, status, words in [
            (b"{", 400, "not JSON"),
            ([], 422, "must be an object"),
            ({}, 422, "Missing task"),
            ({"task": 1}, 422, "task must be a string"),
            ({"task": "t", "env": {"A": 1}}, 422, "env must hold only strings"),
            ({"task": "t", "env": {"A": "cut\0here"}}, 422, "without NUL"),
            ({"task": "t", "idle_timeout": "1"}, 422, "idle_timeout must be a number"),
            ({"task": "t", "idle_timeout": 0}, 400, "idle_timeout must be from 1"),
            ({"task": "t", "max_lifetime": -5}, 400, "max_lifetime must be from 1"),
            ({"task": "t", "cpu_limit": "many"}, 400, "cpu_limit must be"),
            ({"task": "t", "memory_limit": "1Mi"}, 400, "memory_limit must be"),
            ({"task": "t", "skill_ids": ["a", "b"]}, 400, "Skills not found: a, b"),
            ({"task": "t", "allow_hosts": ["a b"]}, 400, "a b"),
            ({"task": "t" * 200_000}, 400, "may have a task of"),
            ({"task": "t" * (2 << 20)}, 413, "too large"),
            ({"task": "t", "sessionId": "other"}, 400, "no-such-image"),
        ]:
            reply = self.api("POST", "/api/containers", body, status=status)
            self.assertIn(words, reply.text)
            self.assertEqual(reply.headers["Content-Type"], "text/plain; charset=utf-8")
        self.api("POST", "/api/containers", {"task": "t"}, {"Content-Type": "text/plain"}, status=415)
        self.assertEqual(self.sandboxes(), [])
        self.assertEqual(self.broker.call("context.keys", session="@sandboxes", protocol=2)["keys"], [])
        eventually(lambda: not list(self.broker.data.glob("sandboxes/*")))
        for verb, path, body in [("GET", "", None), ("DELETE", "", None), ("GET", "/logs", None)] + [
            ("POST", "/status", REPORT),
            ("POST", "/query", {"prompt": "x"}),
        ]:
            self.assertEqual(
                self.api(verb, UNKNOWN + path, body, status=404).text, f"Container {UNKNOWN[16:]} not found"
            )
        self.api("POST", f"{UNKNOWN}/status", {"status": "running"}, status=422)
        self.api("POST", f"{UNKNOWN}/query", {"prompt": "x", "options": {"max_turns": "2"}}, status=422)
        self.assertEqual(
            self.api("POST", f"{UNKNOWN}/query", {"prompt": " \n"}, status=400).text, "prompt must not be empty"
        )

    def test_limits_apply_or_the_record_says_that_there_are_none(self):
        self.serve()
        record = self.api("GET", self.create()).json
        limits = (record["cpu_limit"], record["memory_limit"], self.sandboxes()[0]["resources"])
        self.assertIn(limits, [("2", "4Gi", {"cpu": 2, "memory": 4096}), ("none", "none", {})])
        body = {"task": "t", "cpu_limit": "0.5", "memory_limit": "512Mi"}
        reply = self.api("POST", "/api/containers", body, status=400 if limits[0] == "none" else 201)
        if reply.status == 201:
            self.assertEqual(self.sandboxes()[1]["resources"], {"cpu": 0.5, "memory": 512})
        else:
            self.assertIn("cannot enforce", reply.text)

    def test_another_provider_serves_the_same(self):
        self.serve(AGENT_PROVIDER="process")
        box = self.create()
        self.assertEqual(texts(self.query(box, "say here; result")), ["here"])
        self.assertIn(
            "does not support limits",
            self.api("POST", "/api/containers", {"task": "", "cpu_limit": "1"}, status=400).text,
        )

    def test_agent_image_runs_containers_on_docker(self):
        engine = Engine(self)
        self.serve(AGENT_IMAGE=IMAGE, DOCKER_HOST=engine.host)
        box = self.create(env={"PATH": "/bin:/tmp"})
        self.assertIn("claude", self.api("POST", f"{box}/query", {"prompt": "x"}, status=500).text)
        self.shoal("cp", self.directory / "bin/claude", self.api("GET", box).json["docker_id"] + ":/tmp/claude")
        self.assertEqual(texts(self.query(box, "say $(id -un); result")), ["root"])
        self.api("DELETE", box, status=204)
        eventually(lambda: not engine.containers())


class Access(AgentBoxCase):
    def test_every_route_takes_a_key_and_the_second_opens_only_these(self):
        token = self.serve(API_KEY="from-the-environment").join().auth["token"]
        for path, operations in self.api("GET", "/api/openapi.json").json["paths"].items():
            for verb in operations.keys() - {"parameters"} if path != "/health" else []:
                for key in None, "wrong", token:
                    reply = self.api(verb.upper(), path, None, {"X-Session-Id": "s"}, key=key, status=401)
                    self.assertEqual(reply.text, "Unauthorized")
        self.api("GET", "/api/stats", key="from-the-environment")
        self.assertEqual(self.broker.post({"id": 1, "method": "session.list"}, token="from-the-environment")[0], 403)
        self.assertFalse(self.api("POST", "/api/setup/config", {"api_key": ""}).json["api_key_updated"])
        self.api("POST", "/api/setup/config", {"api_key": "two words"}, status=400)
        changed = self.api("POST", "/api/setup/config", {"api_key": "a-later-one"}, key="from-the-environment")
        self.assertEqual(changed.json, {"api_key_updated": True, "new_api_key": "a-later-one"})
        self.broker.crash()
        for key, status in ("from-the-environment", 401), ("a-later-one", 200), (KEY, 200):
            self.api("GET", "/api/stats", key=key, status=status)
        self.assertNotIn("a-later-one", self.shoal("events", "--session", "@sandboxes").stdout)

    def test_pages_of_allowed_origins_may_call(self):
        def granted(verb, path, origin, **more):
            headers = self.api(verb, path, None, {"Origin": origin}, key=None, **more).headers
            return [headers[f"Access-Control-Allow-{name}"] for name in ["Origin", "Credentials", "Headers"]]

        self.serve()
        origin, names = "http://localhost:3000", "Authorization, Content-Type"
        self.assertEqual(granted("OPTIONS", "/api/containers/x/query", origin), [origin, "true", names])
        self.assertEqual(granted("GET", "/api/stats", origin, status=401), [origin, "true", None])
        self.assertEqual(granted("GET", "/health", "http://localhost:30001"), [None] * 3)
        for allowed, wanted in ("http://a.test, http://b.test", ["http://b.test", "true"]), ("*", ["*", None]):
            self.broker.environment["ALLOWED_ORIGINS"] = allowed
            self.broker.crash()
            self.assertEqual(granted("GET", "/health", "http://b.test")[:2], wanted)

    def test_server_addr_is_where_it_listens_and_setup_tells_what_is_missing(self):
        address = own_address()
        self.environment |= {"SERVER_ADDR": "{}:{}".format(*address), "SHOAL_API_KEY": KEY}
        self.shoal("up")
        self.addCleanup(self.shoal, "down")
        setup = self.api("GET", "/api/setup/status", address=address).json
        has_claude = any(os.access(f"{place}/claude", os.X_OK) for place in self.environment["PATH"].split(":"))
        self.assertEqual(
            [setup["docker_connected"], setup["all_ready"], setup["provider"]], [True, has_claude, "local"]
        )


class Queries(AgentBoxCase):
    def test_options_become_arguments_and_lines_become_events(self):
        self.serve()
        box = self.create()
        options = {"model": "m", "fallback_model": "f", "system_prompt": "--s", "append_system_prompt": "a"}
        options |= {"session_id": "i", "resume": "r", "max_turns": 3, "max_thinking_tokens": 0, "max_budget_usd": 0.5}
        options |= {"allowed_tools": ["Bash(git *)", "Read"], "disallowed_tools": [], "continue_conversation": True}
        options |= {"include_partial_messages": False, "cwd": "/tmp", "max_output_tokens": 99999, "unheard_of": 1}
        said = texts(self.query(box, 'shift 4; say "$@"; say $PWD $CLAUDE_CODE_MAX_OUTPUT_TOKENS; result', **options))
        flags = "--model=m --fallback-model=f --system-prompt=--s --append-system-prompt=a --session-id=i --resume=r"
        flags += " --max-turns=3 --max-budget-usd=0.5 --allowedTools=Bash(git *),Read --continue"
        self.assertEqual(said, [flags, "/tmp 32000"])
        lines = [
            {"type": "system", "subtype": "init", "model": "m"},
            {"type": "assistant", "message": {"content": []}, "error": "e", "parent_tool_use_id": None},
            {"type": "user", "message": {"content": "text"}},
            {"type": "user", "message": {"content": [{"tool_use_id": "t"}]}},
            {"type": "rate_limit_event", "rate_limit_info": {"status": "allowed", "rateLimitType": "hour"}},
            {"type": "novelty", "size": 1},
        ]
        script = "".join(f"echo '{json.dumps(line)}'; echo noise; " for line in lines) + "result; say late"
        system, assistant, user, tool_result, limit, novelty, result = self.query(box, script)
        self.assertEqual((system["data"], assistant["message"]["error"]), (lines[0], "e"))
        self.assertEqual([user, tool_result, novelty], [lines[2], {**lines[3], "type": "tool_result"}, lines[5]])
        self.assertEqual(
            limit, {"type": "rate_limit", "rate_limit_info": {"status": "allowed", "rate_limit_type": "hour"}}
        )
        self.assertEqual(result["type"], "result")

    def test_large_prompts_and_messages_pass_whole(self):
        self.serve()
        script = "say $(head -c 1200000 /dev/zero | tr '\\0' x); result #" + "é" * 300_000
        self.assertEqual(texts(self.query(self.create(), script)), ["x" * 1_200_000])

    def test_a_stream_always_ends_with_a_result_or_an_error(self):
        self.serve()
        box = self.create()
        self.assertEqual(
            self.query(box, "echo broken >&2; exit 3")[-1]["message"], "claude exited with code 3: broken\n"
        )
        self.assertIn("exited with code 4", self.query(box, "sleep 600 & exit 4")[-1]["message"])
        self.assertEqual([message["type"] for message in self.query(box, "result; exit 1")], ["result"])
        missing = self.api("POST", f"{box}/query", {"prompt": "x", "options": {"cwd": "/nowhere"}}, status=400)
        self.assertIn("cannot enter /nowhere", missing.text)
        stream = self.stream(box, "sleep 600")
        self.api("DELETE", box, status=204)
        self.assertEqual([next_event(stream)["type"], next_event(stream)], ["error", None])
        hasty = self.create(env={"QUERY_TIMEOUT": "100ms"})
        self.assertEqual(self.query(hasty, "sleep 600"), [{"type": "error", "message": "query timed out"}])
        (self.directory / "bin/claude").unlink()
        bare = self.create(env={"PATH": "/nowhere"})
        self.assertIn("claude", self.api("POST", f"{bare}/query", {"prompt": "x"}, status=500).text)

    def test_a_client_that_leaves_stops_all_that_its_query_started(self):
        self.serve()
        box = self.create()
        stream = self.stream(box, "setsid sleep 600 & echo $! > child; say started; wait")
        self.assertEqual(texts([next_event(stream)]), ["started"])
        alive = "test -d /proc/$(cat child) && say alive; result"
        self.assertEqual(texts(self.query(box, alive)), ["alive"])
        stream.close()
        eventually(lambda: not texts(self.query(box, alive)))

    def test_a_reader_that_stalls_holds_the_query_up_and_a_restart_does_not_end_it(self):
        self.serve()
        box = self.create()
        flood = (
            "x=$(head -c 100000 /dev/zero | tr '\\0' x); for n in $(seq 400); do say $x; echo $n > count; done; result"
        )
        stalled = self.stream(box, flood)
        counts = [None]

        def has_stopped():
            counts.append(texts(self.query(box, "sleep 0.1; say $(cat count); result"))[0])
            return counts[-1] and counts[-1] == counts[-2]

        eventually(has_stopped)
        self.assertLess(int(counts[-1]), 400)
        for _ in range(int(counts[-1]) + 5):
            self.assertEqual(texts([next_event(stalled)]), ["x" * 100_000])
        stalled.close()
        next_event(self.stream(box, "say started; until test -e go; do sleep 0.02; done; touch done"))
        self.broker.stop()
        self.broker.start()
        self.assertEqual(
            self.query(box, "touch go; until test -e done; do sleep 0.02; done; result")[0]["type"], "result"
        )

    def test_e3_a_query_passes_nginx_promptly_and_keep_alives_outlast_its_timeout(self):
        self.serve("--keep-alive", "100ms")
        box = self.create()
        stream = self.stream(box, "say first; until test -e go; do sleep 0.02; done; result", address=self.nginx("1s"))
        self.assertEqual(texts([next_event(stream)]), ["first"])
        self.assertEqual({stream.readline() for _ in range(14)}, {b"\n", b": keep-alive\n"})
        self.query(box, "touch go; result")
        self.assertEqual([next_event(stream)["type"], next_event(stream)], ["result", None])

    def test_the_model_is_reached_with_a_key_that_the_container_never_sees(self):
        seen = []
        model = Origin(answer=lambda request: [seen.append(request.headers["x-api-key"]), request.reply(b"hello")])
        self.addCleanup(model.close)
        self.serve(ANTHROPIC_API_KEY="the-brokers-key", ANTHROPIC_BASE_URL=model.url)
        script = (
            'say $(curl -sH "x-api-key: $ANTHROPIC_API_KEY" $ANTHROPIC_BASE_URL/v1) ${ANTHROPIC_API_KEY%-*}; result'
        )
        for environment in {}, {"ANTHROPIC_API_KEY": "the-callers-key"}:
            self.assertEqual(texts(self.query(self.create(env=environment), script)), ["hello shoal-placeholder"])
        self.assertEqual(seen, ["the-brokers-key", "the-callers-key"])

    def test_the_brokers_key_goes_only_to_the_brokers_model(self):
        model, other = Origin(), Origin()
        self.addCleanup(model.close)
        self.addCleanup(other.close)
        self.serve(ANTHROPIC_API_KEY="the-brokers-key", ANTHROPIC_BASE_URL=model.url)
        script = (
            """say $(curl -s --noproxy '' -H "x-api-key: ${ANTHROPIC_API_KEY:-none}" $ANTHROPIC_BASE_URL); result"""
        )
        self.assertEqual(texts(self.query(self.create(env={"ANTHROPIC_BASE_URL": other.url}), script)), ["hello"])
        self.query(self.create(env={"ANTHROPIC_BASE_URL": model.url}), script.replace("--noproxy ''", ""))
        keys = [[request.headers["x-api-key"] for request in origin.requests] for origin in (other, model)]
        self.assertEqual(keys, [["none"], ["the-brokers-key"]])

    def test_the_log_is_replayed_followed_and_redacted_as_is_a_query(self):
        def read_until(text):
            seen = ""
            while text not in seen:
                opcode, payload = log.read_frame()
                seen += payload.decode() if opcode == TEXT else ""
            return seen

        self.serve(GH_TOKEN="the-brokers-token")
        box = self.create(env={"MY_SECRET": "the-callers-secret"})
        log = self.log(box)
        self.assertIn("the sidecar is listening", read_until("\n"))
        script = (
            r"""(printf "$MY_SECRET the-bro"; sleep 0.1; printf 'kers-token \303'; sleep 0.1; printf '\251\377.') >&2"""
        )
        said = texts(self.query(box, script + "; say $MY_SECRET the-brokers-token; result"))
        self.assertEqual(said, ["***REDACTED*** ***REDACTED***"])
        self.assertIn("***REDACTED*** ***REDACTED*** é\ufffd.", read_until("answered\n"))
        log.write(frame(b"ignored") + frame(b"there?", PING))
        self.assertEqual(log.read_frame(), (PONG, b"there?"))
        leaving = self.log(box)
        leaving.write(frame(b"\x03\xe8", CLOSE))
        self.assertEqual(leaving.close_code(), 1000)
        self.api("GET", f"{box}/logs", status=426)
        self.api("DELETE", box, status=204)
        self.assertEqual(log.close_code(), 1000)

    def test_the_sidecar_serves_by_itself(self):
        self.write_program("bin/claude", 'echo "{\\"type\\":\\"result\\",\\"result\\":\\"$(cat)\\"}"')
        address = own_address()
        environment = {"PATH": f"{self.directory}/bin:/bin", "SIDECAR_ADDR": "{}:{}".format(*address)}
        self.launch(AGENT, "sidecar", env=environment).stderr.readline()
        self.assertEqual(self.api("GET", "/health", address=address).text, "ok")
        self.assertEqual(next_event(self.stream("", "hello", address=address)), {"type": "result", "result": "hello"})
        for body, status in ({"prompt": ""}, 400), ({}, 422), (b"{", 400):
            self.api("POST", "/query", body, status=status, address=address)
        self.api("GET", "/other", status=404, address=address)
        client = connect(address)
        client.sendall(b"POST /query HTTP/1.1\r\nContent-Length: 99999999999999999999999\r\n\r\n")
        self.assertIn(b" 413 ", read_to_end(client))


class Skills(AgentBoxCase):
    def upload(self, status=201, **fields):
        return self.api("POST", "/api/skills", *form(**fields), status=status)

    def test_skills_are_uploaded_listed_changed_given_and_removed(self):
        self.serve()
        pdf = self.upload(file=skill_archive("pdf", big=os.urandom(400_000)), name=b"").json
        other = self.upload(file=skill_archive("x"), name="表格".encode(), description=b"Sheets").json
        self.assertEqual([pdf["description"], other["name"], other["description"]], ["About pdf", "表格", "Sheets"])
        listed = self.api("GET", "/api/skills?per_page=1&page=2").json
        self.assertEqual([listed["data"][0]["id"], listed["total"], listed["total_pages"]], [pdf["id"], 2, 2])
        self.assertEqual(self.api("GET", "/api/skills?search=sheet").json["data"], other["skills"])
        path = f"/api/skills/{pdf['id']}"
        renamed = self.api("PUT", path, {"name": "forms"}).json
        self.assertEqual(self.api("GET", path).json, renamed)
        self.assertGreater(renamed["updated_at"], pdf["updated_at"])
        box = self.create(skill_ids=[pdf["id"], pdf["id"]])
        said = texts(self.query(box, "say $(wc -c < skills/forms/big) $(ls ~/.claude/skills); result"))
        self.assertEqual(said, ["400000 forms"])
        for name in "表格", "a b":
            self.api("PUT", path, {"name": name}, status=400)
        self.api("DELETE", path, status=204)
        for verb in "GET", "PUT", "DELETE":
            self.api(verb, path, {} if verb == "PUT" else None, status=404)

    def test_an_upload_may_take_longer_than_a_request_while_it_keeps_coming(self):
        def slowly(body):
            for start in range(0, len(body), 100_000):
                time.sleep(0.1)
                yield body[start : start + 100_000]

        self.serve("--auth-timeout", "1500ms")
        body, headers = form(file=skill_archive("pdf", big=os.urandom(1_800_000)))
        self.api("POST", "/api/skills", slowly(body), {**headers, "Content-Length": len(body)}, status=201)

    def test_a_bad_upload_says_why_and_leaves_nothing(self):
        self.serve()
        self.upload(file=skill_archive("taken"))
        before = set(self.broker.data.glob("skills/*"))
        for fields, words in [
            ({"name": b"x"}, "no file"),
            ({"file": b"PK\3\4 cut", "name": b"x"}, "ZIP"),
            ({"file": b"Not Found", "name": b"x"}, "not a ZIP"),
            ({"file": skill_archive("taken")}, "already"),
            ({"file": skill_archive("x"), "name": b"a/b"}, "name"),
        ]:
            self.assertIn(words, self.upload(400, **fields).text)
        body, headers = form(file=skill_archive("x"))
        self.assertIn("cut short", self.api("POST", "/api/skills", body[:-8], headers, status=400).text)
        self.assertIn("multipart/form-data", self.api("POST", "/api/skills", {}, status=400).text)
        self.assertEqual(
            (set(self.broker.data.glob("skills/*")), list(self.broker.data.glob("transfers/*"))), (before, [])
        )

    def test_repositories_are_fetched_at_their_branch_and_a_missing_one_is_logged(self):
        self.serve()
        self.write("kit/pdf/SKILL.md", named("pdf"))
        commit = "git add -A && git -c user.name=t -c user.email=t@example.com commit -qm m"
        script = f"cd kit && git init -qb next && touch new && {commit} && git switch -qc trunk && rm new && {commit}"
        self.execute("sh", "-c", script)
        server = Origin(answer=lambda request: request.reply(b"reached", status=404))
        self.addCleanup(server.close)
        urls = [f"file://{self.directory}/kit", server.url.replace("//", "//me:a-password@") + "/gone.git"]
        look = f"say $(ls skills/kit ~/.claude/skills/pdf) $(curl -s --noproxy '' {server.url}); result"
        for branch, files in ("next", "new pdf"), ("main", "pdf"):
            box = self.create(skill_repos=urls, skill_branch=branch)
            self.assertRegex(texts(self.query(box, look))[0], f"pdf: SKILL.md skills/kit: {files} reached$")
        warning = self.log(box).read_frame()[1].decode()
        self.assertIn(f"a skill repository is missing: {server.url}/gone.git", warning)
        self.assertEqual(json.loads(self.api("GET", box).json["skill_repos"]), [urls[0], f"{server.url}/gone.git"])
        self.assertNotIn("a-password", warning + self.broker.log.read_text())
