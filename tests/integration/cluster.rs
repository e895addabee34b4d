//! Real worker processes on loopback, against the same queries run locally.

use std::fs::File;
use std::process::{Child, Command, Stdio};

use itertools::Itertools;
use rocql::{ClusterAccess, FUNCTIONS, Session};
use serde_json::{Value, json};

use crate::support::{Folder, Run, are_alike, eventually, reals};

const TOKEN: &str = "a secret for tests";
/// Would take hours.
const ENDLESS: &str = "SELECT segment, f1(y, p * n > 9) FROM (SELECT *, unnest(range(9000)) AS n FROM (
    SELECT segment, y, p, unnest(range(9000)) AS m FROM 'parts')) GROUP BY 1";

pub struct Worker {
    process: Child,
    log: std::path::PathBuf,
    pub url: String,
}

impl Worker {
    pub fn start(folder: &Folder, options: &[&str]) -> Self {
        let log = folder.path(&format!("worker-{}.log", fastrand::u64(..)));
        let mut command = folder.command(&["worker", "--listen", "127.0.0.1:0", "--threads", "1"]);
        let command = command.args(options).env("ROCQL_TOKEN", TOKEN).stderr(File::create(&log).unwrap());
        let mut worker = Self { process: command.spawn().unwrap(), log, url: String::new() };
        worker.url = eventually(|| Some(worker.log().strip_prefix("Listening on ")?.split_once('\n')?.0.to_owned()));
        worker
    }

    fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    /// The rows that each ended task has scanned.
    pub fn tasks(&self) -> Vec<usize> {
        self.log().lines().filter_map(|line| line.strip_suffix(" rows")?.rsplit(' ').next()?.parse().ok()).collect()
    }

    /// Returns once it has spent a further second on something.
    fn wait_until_busy(&self) {
        let seconds = || {
            let ps = Command::new("ps").args(["-o", "time=", "-p", &self.process.id().to_string()]).output();
            ps.unwrap().stdout
        };
        for _ in 0..2 {
            let before = seconds();
            eventually(|| (seconds() != before).then_some(()));
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

fn signal(process: &Child, name: &str) {
    assert!(Command::new("kill").args([name, &process.id().to_string()]).status().unwrap().success());
}

pub struct Cluster {
    pub workers: [Worker; 2],
    folder: Folder,
}

impl Cluster {
    /// With a quarter of the demo table in each of the files of `parts`.
    fn start(extension: &str, options: &[&str]) -> Self {
        let folder = Folder::new();
        for part in 0..4 {
            let sql = format!("SELECT * FROM preds WHERE user_id % 4 = {part}");
            folder.save(&format!("parts/quarter={part}/data.{extension}"), &sql);
        }
        Self::in_folder(folder, options)
    }

    pub fn in_folder(mut folder: Folder, options: &[&str]) -> Self {
        folder.set("ROCQL_TOKEN", TOKEN);
        Self { workers: [(); 2].map(|()| Worker::start(&folder, options)), folder }
    }

    fn spawn(&self, arguments: &[&str]) -> Child {
        let mut command = self.folder.command(arguments);
        command.args(["--format", "json", "--workers", &self.workers.iter().map(|worker| &worker.url).join(",")]);
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    pub fn run(&self, sql: &str) -> Run {
        Run::of(self.spawn(&["-c", sql]))
    }

    #[track_caller]
    fn agrees(&self, sql: &str) {
        let (here, there) = (self.folder.json(sql), self.run(sql).json());
        assert!(are_alike(&here, &there), "{sql}:\n{here:.300}\n{there:.300}");
    }

    /// Waits until both have scanned some of so many rows.
    pub fn shares(&self, rows: usize) {
        let scanned = || self.workers.each_ref().map(|worker| worker.tasks().iter().sum::<usize>());
        eventually(|| (scanned().iter().sum::<usize>() >= rows).then_some(()));
        assert!(scanned().iter().all(|&share| share > 0) && scanned().iter().sum::<usize>() == rows, "{:?}", scanned());
    }
}

#[test]
fn every_function_agrees_and_each_worker_does_a_share() {
    let cluster = Cluster::start("parquet", &[]);
    let call = |function: &rocql::Function| {
        function.example().split_once("segment, ").unwrap().1.split_once(" FROM").unwrap().0.to_owned()
    };
    let calls = FUNCTIONS.iter().map(call).join(", ") + ", auc(y, p, w), f1(y, p > 0.5, w), count(*), median(p)";
    cluster.agrees(&format!("SELECT {calls} FROM 'parts'"));
    cluster.agrees(&format!("SELECT segment, quarter, {calls} FROM 'parts' GROUP BY 1, 2 ORDER BY 1, 2"));
    cluster.shares(2 * rocql::demo_table().num_rows());

    let exact = "SELECT segment, auc(y, p), ks(y, p), mcc(grade, grade_pred) FROM 'parts' GROUP BY 1 ORDER BY 1";
    assert_eq!(cluster.run(exact).ok(), cluster.folder.run(&["--format", "json", "-c", exact]).ok());
}

#[test]
fn a_library_session_uses_even_a_lone_worker() {
    let cluster = Cluster::start("parquet", &[]);
    let [worker, _] = &cluster.workers;
    let session = Session::builder().workers([&worker.url], ClusterAccess::new(TOKEN).unwrap()).build().unwrap();
    let rows = tokio::runtime::Runtime::new().unwrap().block_on(async {
        session.register_path("t", cluster.folder.path("parts")).await?;
        session.sql("SELECT auc(y, p) FROM t").await?.collect().await
    });
    let local = cluster.folder.json("SELECT auc(y, p) AS a FROM 'parts'");
    assert_eq!(reals(rows.unwrap()[0].column(0)), [local[0]["a"].as_f64()]);
    eventually(|| (worker.tasks().iter().sum::<usize>() == rocql::demo_table().num_rows()).then_some(()));
}

#[test]
fn other_shapes_of_query_agree() {
    let cluster = Cluster::start("parquet", &[]);
    for sql in [
        "SELECT segment, auc(y, p) FILTER (WHERE w > 1) FROM 'parts' GROUP BY ROLLUP (segment) ORDER BY 1",
        "SELECT segment, auc(y, p), count(*), brier(y, p) FROM 'parts' WHERE p * p > 2 GROUP BY ROLLUP (segment)",
        "SELECT auc(y, p), count(*), confusion(y, p > 0.5) FROM 'parts' WHERE p * p > 2",
        "SELECT segment, auc(y, p) FROM 'parts' WHERE p * p > 2 GROUP BY 1",
        "SELECT avg(a), count(*) FROM (SELECT auc(y, p) AS a FROM 'parts' GROUP BY user_id)",
        "SELECT user_id, auc(y, p) FROM 'parts' GROUP BY 1 ORDER BY 2, 1 LIMIT 3",
        "SELECT auc(y, p), count(*) FROM (SELECT * FROM 'parts' ORDER BY p, y LIMIT 5000)",
        "SELECT ks(y, p) FROM 'parts' WHERE p > (SELECT avg(p) FROM 'parts')",
        "SELECT auc(y, p - mean) FROM 'parts' JOIN (SELECT segment, max(p) AS mean FROM 'parts' GROUP BY 1) m USING (segment)",
        "SELECT DISTINCT segment, auc(y, p) OVER (PARTITION BY segment) FROM 'parts' ORDER BY 1",
        "SELECT t, f1(y, p > t) FROM 'parts', (VALUES (0.2), (0.5)) AS v(t) GROUP BY t ORDER BY t",
        "SELECT arrow_cast([y], 'LargeList(Int32)') AS list, auc(p > 0.5, w) FROM 'parts' GROUP BY 1 ORDER BY 2",
        "SELECT 1 AS n, auc(y, p) FROM 'parts' UNION ALL SELECT 2, ks(y, p) FROM 'parts' ORDER BY n",
        "SELECT DISTINCT segment, auc(y, p) FILTER (WHERE w > 1) OVER (PARTITION BY segment) FROM 'parts' ORDER BY 1",
        "SELECT count(x) FROM (SELECT lag(nullif(y, 0)) IGNORE NULLS OVER (PARTITION BY segment ORDER BY p, y) AS x FROM 'parts')",
        "SELECT auc(y, p), min(p), max(y), avg(p), sum(y), bool_and(y = 1) FROM 'parts' WHERE p * p > 2",
        "SELECT f1(y, p > (SELECT avg(p) FROM 'parts')), sum(user_id * 2) // 7 FROM 'parts'",
        "SELECT sum(i * y) FROM (SELECT y, row_number() OVER () AS i FROM 'parts')",
    ] {
        cluster.agrees(sql);
    }
    cluster.run("SELECT auc(2 * y, p) FROM 'parts'").fails(1, &["holds 2"]);
    cluster.run("SELECT count(*) FROM 'parts' WHERE p > (SELECT p FROM 'parts')").fails(1, &["more than one row"]);
    // Workers cannot see this table.
    let demo = Run::of(cluster.spawn(&["--demo", "-c", "SELECT auc(y, p) AS a FROM preds"]));
    assert_eq!(demo.json(), cluster.folder.json("SELECT auc(y, p) AS a FROM 'parts'"));
}

#[test]
fn mixed_sql_agrees_with_stock_datafusion() {
    let cluster = Cluster::in_folder(Folder::new(), &[]);
    let urls = cluster.workers.iter().map(|worker| &worker.url);
    let session = Session::builder().workers(urls, ClusterAccess::new(TOKEN).unwrap());
    crate::differential::assert_agrees_with_stock(&cluster.folder, &session, 2, 25);
    assert!(cluster.workers.iter().all(|worker| worker.tasks().len() > 25));
}

#[test]
fn links_to_one_file_all_count() {
    let cluster = Cluster::in_folder(Folder::new(), &[]);
    cluster.folder.save("one.parquet", "SELECT y, p FROM preds LIMIT 10");
    for link in 0..3 {
        std::fs::create_dir_all(cluster.folder.path(&format!("links/k={link}"))).unwrap();
        std::os::unix::fs::symlink("../../one.parquet", cluster.folder.path(&format!("links/k={link}/a.parquet")))
            .unwrap();
    }
    assert_eq!(cluster.run("SELECT count(p) AS n, sum(k) AS k FROM 'links'").json(), json!([{"n": 30, "k": 30}]));
}

#[test]
fn a_merge_of_rows_that_are_in_order_ends() {
    // The merge wants all of a worker's first partition before any of its second, which overfills any buffer.
    let cluster = Cluster::in_folder(Folder::new(), &[]);
    for part in 0..4 {
        let rows = format!("FROM range({}, {})", part * 30_000, (part + 1) * 30_000);
        cluster.folder.save(&format!("parts/{part}.parquet"), &rows);
    }
    let wide = "SELECT value, repeat('x', 600) || value AS text FROM 'parts'";
    let sql = format!(
        "SELECT max(lag) AS n FROM (SELECT length(lag(text) OVER (ORDER BY value, text)) AS lag FROM ({wide}))"
    );
    let mut query = cluster.spawn(&["-c", &sql]);
    eventually(|| query.try_wait().unwrap());
    assert_eq!(Run::of(query).json(), json!([{"n": 606}]));
}

#[test]
fn the_file_rules_hold() {
    let cluster = Cluster::start("csv", &[]);
    cluster.agrees("SELECT quarter, auc(y, p) FROM 'parts' GROUP BY 1 ORDER BY 1");
    cluster.shares(rocql::demo_table().num_rows());

    // The scores look whole until long after the sample.
    cluster.folder.write("late/a.csv", format!("y;p\n{}1;0,5\n", "0;0\n0;1\n".repeat(50_000)));
    cluster.folder.write("late/b.csv", "y;p\n0;0\n0;1\n");
    assert_eq!(cluster.run("SELECT auc(y, p) AS a FROM 'late'").json()[0]["a"], 0.5);

    cluster.folder.save("mixed/a.parquet", "SELECT y, p FROM preds");
    cluster.folder.save("mixed/b 50%.parquet", "SELECT user_id % 2 AS p, y FROM preds");
    cluster.agrees("SELECT auc(y, p) FROM 'mixed'");
}

#[test]
fn a_giant_group_spills_on_its_worker() {
    let cluster = Cluster::start("parquet", &["--memory-limit", "4M"]);
    let rows = "(SELECT y, p, unnest(range(20)) AS n FROM 'parts')";
    let sql = format!("SELECT n < 0, auc(y, p + n) FROM {rows} GROUP BY 1");
    cluster.agrees(&sql);
    let plan = cluster.run(&format!("EXPLAIN ANALYZE {sql}")).ok();
    let last_stage = plan.split("\\n").find(|line| line.contains("stage=Final")).unwrap();
    assert!(last_stage.contains("spilled_rows") && !last_stage.contains("spilled_rows=0"), "{last_stage}");
}

#[test]
fn a_worker_is_closed_by_default() {
    let mut cluster = Cluster::start("parquet", &[]);
    let sql = "SELECT auc(y, p) FROM 'parts'";
    cluster.folder.run(&["worker", "--listen", "0.0.0.0:0"]).fails(1, &["--tls-cert", "--no-tls"]);
    // With no query, so that nothing is called whatever happens.
    cluster.folder.run(&["--workers", "http://192.0.2.1:1"]).fails(1, &["unencrypted"]);

    cluster.folder.set("ROCQL_TOKEN", "another secret");
    let refused = cluster.run(sql);
    refused.fails(1, &["the worker http://127.0.0.1:", "ROCQL_TOKEN"]);
    assert!(!refused.err.contains("another secret"));

    cluster.folder.set("ROCQL_TOKEN", "");
    cluster.folder.run(&["worker", "--listen", "127.0.0.1:0"]).fails(1, &["ROCQL_TOKEN"]);
    cluster.run(sql).fails(1, &["set ROCQL_TOKEN"]);
}

#[test]
fn tls_is_checked() {
    let folder = Folder::new();
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    folder.write("cert.pem", issued.cert.pem());
    folder.write("key.pem", issued.signing_key.serialize_pem());
    (0..2).for_each(|part| folder.save(&format!("parts/{part}.parquet"), "SELECT * FROM preds"));
    let cluster =
        Cluster::in_folder(folder, &["--tls-cert", "cert.pem", "--tls-key", "key.pem", "--tls-ca", "cert.pem"]);

    let sql = "SELECT segment, auc(y, p) FROM 'parts' GROUP BY 1 ORDER BY 1";
    let trusting: Value = Run::of(cluster.spawn(&["-c", sql, "--tls-ca", "cert.pem"])).json();
    assert_eq!(trusting, cluster.folder.json(sql));
    cluster.shares(2 * rocql::demo_table().num_rows());
    cluster.run(sql).fails(1, &["the worker https://127.0.0.1:"]);
}

fn a_lost_worker_is_named(how: &str) {
    let cluster = Cluster::start("parquet", &[]);
    let query = cluster.spawn(&["-c", ENDLESS]);
    cluster.workers[1].wait_until_busy();
    signal(&cluster.workers[1].process, how);
    let run = Run::of(query);
    run.fails(1, &[&format!("the worker {} ", cluster.workers[1].url)]);
    assert_eq!(run.out, "");
    // The other has let go of both its stages.
    eventually(|| (cluster.workers[0].tasks().len() == 2).then_some(()));
}

#[test]
fn a_killed_worker_is_named() {
    a_lost_worker_is_named("-KILL");
}

#[test]
fn a_frozen_worker_is_named() {
    a_lost_worker_is_named("-STOP");
}

#[test]
fn cancelling_frees_the_workers_and_a_missing_one_is_named() {
    let mut cluster = Cluster::start("parquet", &[]);
    let query = cluster.spawn(&["-c", ENDLESS]);
    cluster.workers[0].wait_until_busy();
    signal(&query, "-INT");
    assert_eq!(Run::of(query).code, Some(130));
    eventually(|| cluster.workers.iter().all(|worker| worker.tasks().len() == 2).then_some(()));
    cluster.agrees("SELECT auc(y, p) FROM 'parts'");

    cluster.workers[1].process.kill().unwrap();
    cluster.run("SELECT auc(y, p) FROM 'parts'").fails(1, &[&format!("the worker {} ", cluster.workers[1].url)]);
}
