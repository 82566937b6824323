//! The HTML report, in headless Chromium.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::server::{Gpus, MLX5, fleet};
use crate::support::{Said, User, eventually};

const ODD_NAMES: [&str; 4] = ["<script>alert(1)</script>", "a|b", "=1+1", "<!--<img src=x>&amp;"];

/// A report that is open in Chromium, which is driven over its standard streams.
struct Page {
    browser: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    events: Vec<Value>,
}

impl Page {
    fn open(user: &User, arguments: &str, code: i32) -> Self {
        user.fleetctl(&format!("report {arguments} --format html --output report.html")).exits(code);
        let mut browser = Command::new("sh")
            .args(["-c", r#"exec timeout 120 chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh"])
            .args(["--headless", "--remote-debugging-pipe", "--window-size=1280,900", "--disable-gpu"])
            .args(["--no-first-run", "--disable-quic", "--disable-sync"])
            .args(["--disable-background-networking", "--disable-component-update"])
            .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", user.path("profile").display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let replies = BufReader::new(browser.stdout.take().unwrap());
        let mut page = Self { browser, replies, session: None, events: Vec::new() };
        let target = page.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        page.session =
            Some(page.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}))["sessionId"].take());
        for domain in ["Runtime", "Log", "Network", "Page"] {
            page.call(&format!("{domain}.enable"), json!({}));
        }
        page.call("Page.navigate", json!({"url": format!("file://{}", user.path("report.html").display())}));
        eventually("the page has loaded", || page.run("location.protocol + document.readyState") == "file:complete");
        page
    }

    fn send(&mut self, method: &str, parameters: Value) -> std::io::Result<()> {
        let mut message = json!({"id": 1, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        self.browser.stdin.as_mut().unwrap().write_all(format!("{message}\0").as_bytes())
    }

    fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.send(method, parameters).unwrap();
        loop {
            let mut bytes = Vec::new();
            self.replies.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "Chromium ended during {method}");
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == 1 {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            assert_ne!(message["method"], "Page.javascriptDialogOpening");
            self.events.push(message);
        }
    }

    fn run(&mut self, script: &str) -> Value {
        let mut reply = self.call("Runtime.evaluate", json!({"expression": script, "returnByValue": true}));
        assert!(reply["exceptionDetails"].is_null(), "{script}: {reply}");
        reply["result"]["value"].take()
    }

    fn texts(&mut self, selector: &str) -> Vec<String> {
        let texts = self.run(&format!("[...document.querySelectorAll({selector:?})].map(own => own.textContent)"));
        serde_json::from_value(texts).unwrap()
    }

    #[track_caller]
    fn shows(&mut self, selector: &str, words: &str) {
        let texts = self.texts(selector);
        assert!(texts.iter().any(|text| text.contains(words)), "no {words:?} in {selector}: {texts:?}");
    }

    fn mouse(&mut self, selector: &str, actions: &[&str]) {
        let element = format!("document.querySelector({selector:?})");
        self.run(&format!("{element}.scrollIntoView({{block: 'center'}})"));
        // Scrolling hides the values, at the next frame.
        let frame = "new Promise(done => requestAnimationFrame(done))";
        self.call("Runtime.evaluate", json!({"expression": frame, "awaitPromise": true}));
        let at = self.run(&format!(
            "(({{x, y, width, height}}) => [x + width / 2, y + height / 2])({element}.getBoundingClientRect())"
        ));
        for action in actions {
            let event = json!({"type": action, "x": at[0], "y": at[1], "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    fn click(&mut self, selector: &str) {
        self.mouse(selector, &["mousePressed", "mouseReleased"]);
    }

    fn hover(&mut self, selector: &str) {
        self.mouse(selector, &["mouseMoved"]);
    }

    fn type_into(&mut self, selector: &str, text: &str) {
        self.click(selector);
        self.call("Input.insertText", json!({"text": text}));
    }

    /// Also prints, which draws what is folded.
    #[track_caller]
    fn was_quiet(mut self) {
        self.call("Page.printToPDF", json!({"pageRanges": "1"}));
        assert_eq!(self.run("[document.scripts.length, document.images.length]"), json!([2, 0]));
        let named = |methods: &[&str]| -> Vec<&Value> {
            self.events.iter().filter(|event| methods.iter().any(|method| event["method"] == *method)).collect()
        };
        assert_eq!(
            named(&["Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded"]),
            [&Value::Null; 0]
        );
        let requests = named(&["Network.requestWillBeSent"]);
        let addresses = requests.iter().map(|event| event["params"]["request"]["url"].as_str().unwrap());
        let addresses: Vec<_> = addresses.filter(|address| !address.starts_with("data:")).collect();
        assert!(matches!(addresses[..], [only] if only.ends_with("/report.html")), "{addresses:?}");
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        self.session = None;
        let _ = self.send("Browser.close", json!({}));
        let _ = std::io::copy(&mut self.replies, &mut std::io::sink());
        let _ = self.browser.wait();
    }
}

fn import(user: &User, headings: &str, rows: impl Iterator<Item = String>, options: &str) -> Said {
    user.write("rows.csv", &format!("{headings}\n{}", rows.map(|row| row + "\n").collect::<String>()));
    user.fleetctl(&format!("import --tool csv rows.csv {options}"))
}

/// Under v=2, the two largest of five sizes are a fifth slower.
fn with_sweep() -> User {
    let user = User::new();
    let rows = (0..60).map(|index| {
        let (version, size, repeat) = (index / 30 + 1, index / 6 % 5, index % 6);
        let value =
            3_f64.powi(size) * (1.0 + f64::from(repeat) / 1000.0) * if version == 2 && size > 2 { 0.8 } else { 1.0 };
        format!("put,bandwidth,{value},higher,v={version},{},GB/s,{repeat}", 8 << (5 * size))
    });
    import(&user, "benchmark,metric,value,better,variant,size_bytes,unit,repeat", rows, "").exits(0);
    user
}

#[test]
#[ignore = "needs Chromium"]
fn a_table_sorts_and_filters() {
    let mut page = Page::open(&with_sweep(), "", 0);
    let sizes = "#figures td:nth-child(3)";
    page.type_into("#figures input", "V=2 put");
    let ascending = ["8 B", "256 B", "8 KiB", "256 KiB", "8 MiB"];
    page.click("#figures th:nth-child(3) button");
    assert_eq!(page.texts(sizes), ascending);
    page.click("#figures th:nth-child(3) button");
    assert!(page.texts(sizes).iter().rev().eq(&ascending));
    page.type_into("#figures input", " kib");
    assert_eq!(page.texts(sizes), ["256 KiB", "8 KiB"]);
    page.was_quiet();
}

#[test]
#[ignore = "needs Chromium"]
fn a_comparison_shows_its_verdict_and_charts_in_light_and_dark() {
    let user = with_sweep();
    let mut page = Page::open(&user, "--compare 1 2", 1);
    page.shows("h1", "worse 2 against 1");
    assert_eq!(page.texts("#by-size .marker.bad").len(), 2);
    page.hover("#by-size .marker.bad");
    page.shows(".tip", "256 KiB");
    page.shows(".tip", "−20.0%");

    let paper = "getComputedStyle(document.body).backgroundColor";
    let light = page.run(paper);
    page.call("Emulation.setEmulatedMedia", json!({"features": [{"name": "prefers-color-scheme", "value": "dark"}]}));
    assert_ne!(page.run(paper), light);
    page.click("nav button");
    assert_eq!(page.run(paper), light);
    page.was_quiet();

    let mut page = Page::open(&user, "--by v", 0);
    assert_eq!(page.texts(".interval").len(), 2);
    page.was_quiet();
}

#[test]
#[ignore = "needs Chromium"]
fn a_history_marks_its_step() {
    let user = User::new();
    for (night, value) in [100.0, 100.2, 99.9, 100.1, 80.0, 80.1, 79.9].into_iter().enumerate() {
        let rows = [format!("put,bandwidth,{value},higher")].into_iter();
        import(&user, "benchmark,metric,value,better", rows, &format!("--label night{night}")).exits(0);
    }
    let mut page = Page::open(&user, "--history", 1);
    page.hover("#over-runs .marker.bad");
    page.shows(".tip", "night4");
    page.was_quiet();
}

#[test]
#[ignore = "needs Chromium"]
fn odd_names_stay_text_in_every_view() {
    let user = User::new();
    let rows = (0..32).flat_map(|index| {
        let (host, device, size) = (ODD_NAMES[index / 8], ODD_NAMES[index / 2 % 4], 8 << (index % 2));
        let (peer, value) = (ODD_NAMES[(index / 8 + 1) % 4], if index < 2 { 50 } else { 100 });
        [format!("{},m,{value},higher,{host},{device},,{size}", ODD_NAMES[0]), format!("a|b,m,7,lower,{host},,{peer},")]
    });
    import(&user, "benchmark,metric,value,better,host,device,peer,size_bytes", rows, "").exits(1);
    let mut page = Page::open(&user, "", 1);
    for name in ODD_NAMES {
        page.shows("#hosts-and-devices tbody th", name);
        page.shows("#links tbody th", name);
    }
    for selector in ["header li", "#by-size h3", "#findings td", "#figures td", ".map h3"] {
        page.shows(selector, ODD_NAMES[0]);
    }
    page.hover(".grid .named");
    page.shows(".tip", &format!("{0} {0}50.00", ODD_NAMES[0]));
    page.was_quiet();
}

#[test]
#[ignore = "needs Chromium"]
fn failures_come_with_their_logs_builds_and_telemetry() {
    let user = User::new();
    fleet(&user, &[(Gpus::Amd, MLX5)]);
    let plan = r#"
stacks: [{name: lib, steps: [{name: make, run: 'echo "a.c:1: error: </script>"; exit 1'}]}]
benchmarks:
  - {name: calm, needs: [], run: sleep 0.6}
  - {name: loud, needs: [], run: 'echo first; seq 100000; echo last; echo broken >&2; exit 3'}
"#;
    user.run(plan, "--hosts hosts.yaml").exits(1);
    let mut page = Page::open(&user, "", 1);
    for words in ["a.c:1: error: </script>", "seq 100000", "first\n1\n", "bytes left out", "100000\nlast", "broken"] {
        page.shows("#failures pre", words);
    }
    page.shows("#builds td", "failed");
    page.shows("#telemetry .grid td", "41");
    page.was_quiet();
}

#[test]
#[ignore = "needs Chromium"]
fn a_large_fleet_is_drawn_whole_and_its_worst_host_named() {
    let user = User::new();
    let line = |host: usize| {
        let value =
            |rank: usize| if (host, rank) == (432, 5) { 50.0 } else { 100.0 + ((host * 7 + rank) % 10) as f64 / 10.0 };
        let cells: String = (0..8).map(|rank| format!(r#", "mem-bw/h2d_bw:{rank}": {}"#, value(rank))).collect();
        format!("{{\"node\": \"h{host}\"{cells}}}\n")
    };
    user.write("results.jsonl", &(0..700).map(line).collect::<String>());
    user.fleetctl("import --tool superbench results.jsonl").exits(1);
    let mut page = Page::open(&user, "", 1);
    assert_eq!(page.texts(".close-up tbody th")[0], "h432");
    page.hover("canvas");
    page.shows(".tip", "against the median");
    page.type_into(".close-up input", "h599");
    assert_eq!(page.texts(".close-up tbody th"), ["h599"]);
    page.was_quiet();
}
