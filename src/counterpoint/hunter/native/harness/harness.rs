
// Appended to the test that is being judged. The test runner says where a test panicked only in printed text,
// which the test could have written.
#[allow(warnings)]
mod counterpoint_harness {
    use std::io::Write;

    static EVENTS: std::sync::OnceLock<std::fs::File> = std::sync::OnceLock::new();

    fn record(fields: &[(&str, String)]) {
        let escape = |each: char| match each {
            '"' | '\\' | '\0'..='\x1f' => format!("\\u{:04x}", each as u32),
            _ => each.to_string(),
        };
        let pairs: Vec<String> = fields
            .iter()
            .map(|field| format!("\"{}\":\"{}\"", field.0, field.1.chars().map(escape).collect::<String>()))
            .collect();
        if let Some(mut file) = EVENTS.get() {
            file.write_all(format!("{{{}}}\n", pairs.join(",")).as_bytes());
        }
    }

    fn thread() -> (&'static str, String) {
        ("thread", format!("{:?}", std::thread::current().id()))
    }

    pub struct Watch;

    pub fn watch() -> Watch {
        let folder = std::env::var("COUNTERPOINT_RECORDS").unwrap();
        EVENTS.get_or_init(|| std::fs::File::create(folder + "/events").unwrap());
        let print = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            let payload = panic.payload();
            let literal = payload.downcast_ref::<&str>().map(|text| text.to_string());
            record(&[
                thread(),
                ("panic", literal.or(payload.downcast_ref::<String>().cloned()).unwrap_or_default()),
                ("stack", std::backtrace::Backtrace::force_capture().to_string()),
            ]);
            print(panic);
        }));
        Watch
    }

    impl Drop for Watch {
        fn drop(&mut self) {
            record(&[thread(), ("unwound", std::thread::panicking().to_string())]);
        }
    }
}
