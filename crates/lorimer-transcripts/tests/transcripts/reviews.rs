use serde_json::json;

use crate::{Folder, outline};

#[test]
fn a_pull_request_is_joined_with_its_comments_from_the_api() {
    let by = |login: &str, body: &str, minute: u8| json!({"author": {"login": login}, "authorAssociation": "MEMBER", "body": body, "createdAt": format!("2026-03-01T10:0{minute}:00Z")});
    let listed = json!([
        {
            "number": 7, "title": "Count sheep", "body": "All of them.", "author": {"login": "ann"}, "baseRefOid": "abc123",
            "reviews": [by("bo", "", 1), by("bo", "Add a test.", 4)], "comments": [by("ann", "Done.", 5), by("codecov", "90%", 6)],
        },
        {"number": 8, "title": "Shear", "body": "", "reviews": [], "comments": []},
    ]);
    let inline = |number: u8| {
        json!({
            "pull_request_url": format!("https://api.github.com/repos/farm/flock/pulls/{number}"), "path": "a.py",
            "diff_hunk": "@@ -1 +1 @@\n+print(7)", "body": "Use the logger.", "user": {"login": "bo", "type": "User"},
            "created_at": "2026-03-01T10:02:00Z",
        })
    };
    let folder = Folder::new();
    folder
        .put("comments.json", format!("[{}][{}]", inline(7), inline(9)))
        .put("pulls.json", listed.to_string());
    let all = folder.read("");
    let expected = [
        "User: Count sheep\n\nAll of them.",
        "Agent: [The pull request is opened.]",
        "Agent: a.py:\n@@ -1 +1 @@\n+print(7)",
        "User: Use the logger.",
        "User: Add a test.",
        "Agent: Done.",
    ];
    assert_eq!(outline(&all[0].trajectory), expected);
    assert_eq!((all.len(), all[0].commit.as_deref()), (3, Some("abc123")));
    assert_eq!(outline(&all[2].trajectory), expected[1..4]);
}
