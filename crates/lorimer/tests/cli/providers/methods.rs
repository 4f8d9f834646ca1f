//! Each method in every protocol. `search` is in `editors`, `playbook` and `adapt` in `turbo`, and the judge in `judging`.

use lorimer_testkit::{Act, Protocol, Server};
use serde_json::json;

use crate::rig::*;
use crate::{evolving, refining};

#[track_caller]
fn assert_all_accepted(protocol: Protocol, servers: &[&Server]) {
    for server in servers {
        assert_eq!(server.rejections(), [""; 0]);
        assert!(server.answered() > 0 && server.seen().iter().all(|seen| seen.protocol == protocol));
    }
}

#[test]
#[ignore = "slow"]
fn evolve_runs_with_all_four_roles() {
    for protocol in Protocol::ALL {
        let rig = Rig::new(12, 12, model);
        let editor = evolving::with_meta(&rig, evolving::meta);
        assert_eq!(
            pick(&rig.speak(protocol).ok("evolve --iterations 1"), "verdict stand_ins"),
            json!(["better", []])
        );
        assert_all_accepted(protocol, &[&rig.server, &editor]);
    }
}

#[test]
#[ignore = "slow"]
fn refine_runs_with_its_editors_selector_and_reflector() {
    for protocol in Protocol::ALL {
        let (rig, editor) = refining::one_task(refining::roles);
        let report = rig.speak(protocol).ok("refine --published --k 2");
        assert_eq!(pick(&report["tasks"][0], "status executions stages"), json!(["complete", 8, 6]));
        assert_all_accepted(protocol, &[&rig.server, &editor]);
    }
}

#[test]
#[ignore = "slow"]
fn optimize_runs_with_a_command_editor_that_calls_its_model() {
    let script =
        "import lorimer\nopen('candidates/1/system.md', 'a').write(lorimer.chat('Teach.', temperature=0))";
    for protocol in Protocol::ALL {
        let (rig, editor) =
            (Rig::new(12, 12, model), Server::start(|_| Act::text("know red. know green. know blue.")));
        rig.put("edit.py", script).set(&editor.model_toml("editor", protocol));
        rig.set("[editor]\nkind = 'command'\ncommand = ['python3', 'edit.py']").speak(protocol);
        assert_eq!(rig.ok("optimize --iterations 1 --candidates 1")["verdict"], "better");
        assert_all_accepted(protocol, &[&rig.server, &editor]);
    }
}

#[test]
#[ignore = "slow"]
fn no_edit_of_the_catalogs_is_rejected_or_refused() {
    for protocol in Protocol::ALL {
        let rig = Rig::new(4, 4, model);
        let report = rig.set("[editor]\nkind = 'catalog'").speak(protocol).ok("search --no-race");
        assert!(rig.server.seen().iter().any(|seen| seen.last_user().contains("Answer: <your answer>")));
        assert!(report["spend"]["endings"].is_null(), "{report}");
        assert_all_accepted(protocol, &[&rig.server]);
    }
}
