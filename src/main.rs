use std::process::ExitCode;

fn main() -> ExitCode {
    argocd_templating::run()
}
