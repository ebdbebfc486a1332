//! The command `completions` prints a shell's completion script.

use clap_complete::Shell;

use super::console::{self, Failure};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(argocd-templating completions bash)
  argocd-templating completions zsh > \"${fpath[1]}/_argocd-templating\"
  argocd-templating completions fish > ~/.config/fish/completions/argocd-templating.fish")]
pub struct CompletionsArguments {
    /// The shell to complete in
    shell: Shell,
}

pub fn run(arguments: CompletionsArguments, all: clap::Command) -> Result<(), Failure> {
    // The generators would offer hidden commands too.
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command = clap::Command::new(env!("CARGO_PKG_NAME")).version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut command, all.get_name(), &mut script);
    console::print(&script)
}
