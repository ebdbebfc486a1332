fn main() -> std::process::ExitCode {
    argocd_templating::run()
}
