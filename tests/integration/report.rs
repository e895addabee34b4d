//! `rocql report`.

use crate::support::Folder;

/// `<script>` has an AUC of 3/4 and 华东 one of 0; `solo` has one class, and one row no score.
const PREDS: &str = "\
Region,status,p,points
<script>,good,0.1,10\n<script>,good,0.4,20\n<script>,bad,0.35,30\n<script>,bad,0.8,40
华东,bad,0.2,50\n华东,good,0.3,5\nsolo,bad,0.9,60\nsolo,bad,,70
";

#[test]
fn the_page_has_the_figures_the_findings_and_their_sql() {
    let folder = Folder::with(&[("preds.csv", PREDS)]);
    let arguments = [
        "report",
        "preds.csv",
        "--label",
        "status = 'bad'",
        "--score",
        "p",
        "--score",
        "points",
        "--by",
        "region",
        "-o",
        "r.html",
    ];
    folder.run(&arguments).ok();
    let page = folder.read("r.html");
    for part in [
        "7 rows are used, of which 4 are positive",
        "1 of 8 rows are skipped",
        "Segments with one class, and so no AUC: solo.",
        "Tiny segments: &lt;script&gt;, 华东.",
        "Segments where p is reversed: 华东.",
        // Of the twelve pairs, p has nine in the right order and points all.
        "<td>p</td><td class=n>0.7500</td>",
        "<td>points</td><td class=n>1.0000</td>",
        "points (a) against p (b)",
        "ROC curve",
        "Lift",
        "Observed positive rate",
        "not probabilities",
    ] {
        assert!(page.contains(part), "{part}");
    }
    assert!(!page.contains("<script") && !page.contains("src=") && !page.contains("href="));

    let queries = page.split("<pre>").skip(1).map(|rest| rest.split("</pre>").next().unwrap());
    let script = queries
        .collect::<String>()
        .replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&quot;", "\"")
        .replace("&amp;", "&");
    assert!(folder.feed(&["preds.csv"], script).ok().contains("0.7500"));
}

#[test]
fn weights_and_a_cutoff_are_used() {
    let folder = Folder::with(&[("preds.csv", "y,p,w\n0,0.1,1\n0,0.4,1\n1,0.35,1\n1,0.8,3\n")]);
    folder
        .run(&[
            "report",
            "preds.csv",
            "--label",
            "y",
            "--score",
            "p",
            "--weight",
            "w",
            "--cutoff",
            "0.38",
            "-o",
            "r.html",
        ])
        .ok();
    let page = folder.read("r.html");
    assert!(
        page.contains("<td>p</td><td class=n>0.8750</td>")
            && page.contains("<td>0.38</td><td class=n>0.7500</td><td class=n>0.7500</td>")
    );
}

#[test]
fn the_demo_needs_no_columns_named() {
    let folder = Folder::new();
    folder.run(&["report", "--demo", "-o", "r.html"]).ok();
    assert!(
        ["synthetic", "By segment", "p_new (a) against p (b)"].iter().all(|part| folder.read("r.html").contains(part))
    );
}

#[test]
fn a_failed_report_leaves_no_file() {
    let folder = Folder::with(&[("preds", PREDS)]);
    let report = |label, output| folder.run(&["report", "preds", "--label", label, "--score", "p", "-o", output]);
    report("status", "r.html").fails(1, &["status = 'good'"]);
    report("status = 'bad'", "preds").fails(1, &["is an input"]);
    report("status = 'bad'", "r.pdf").fails(2, &[".html"]);
    assert_eq!((folder.names(""), folder.read("preds").as_str()), (vec!["preds".into()], PREDS));
}
