#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| argocd_templating::fuzz::handlebars(bytes));
