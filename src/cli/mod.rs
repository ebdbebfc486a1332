//! This module is the command line, with a file or folder for each command.
//!
//! Manifests go to stdout and all else to stderr. Exit status 0 is success, 1 a failure, and 2 a wrong call.

mod allocator;
mod argocd;
mod broker;
mod checkouts;
mod completions;
mod console;
mod diff;
mod doctor;
mod explain;
mod generate;
mod guard;
mod install;
mod job;
mod limits;
mod migrate;
mod overview;
mod rbac;
mod render;
mod rotate;
mod runner;
mod save_state;
mod show_only;
mod sidecar;
mod status;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use console::Failure;

/// Renders Helm charts, Kustomize trees and plain templates for Argo CD, with live cluster lookups
#[derive(Parser)]
#[command(name = "argocd-templating", version, max_term_width = 120)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

// With `defer`, only the chosen command's flags are built. A doc comment on a struct of flags would then replace the
// command's own summary, so those structs have plain comments.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Render a chart, a Kustomize tree or a folder of templates, as the plugin would
    Render(Box<render::RenderArguments>),
    /// Print the service account and the roles that a source's lookups need
    Rbac(Box<rbac::RbacArguments>),
    /// List the Applications that use the plugin, or those that read an object
    Status(status::StatusArguments),
    /// Rewrite Applications and ApplicationSets so that they use the plugin
    Migrate(Box<migrate::MigrateArguments>),
    /// Show what a sync would change in the live cluster
    Diff(Box<diff::DiffArguments>),
    /// Change generated values of an Application's Secret, and all that is derived from them
    Rotate(Box<rotate::RotateArguments>),
    /// Check the installation or an Application, and say how to fix what is wrong
    Doctor(doctor::DoctorArguments),
    /// Run the container that holds the credentials: it answers lookups and refreshes Applications
    Broker(Box<broker::BrokerArguments>),
    /// Run the container that renders: it takes Argo CD's requests, gives each its turn and keeps its source
    Runner(Box<runner::RunnerArguments>),
    /// Have the runner render the request in the environment (for a stock argocd-cmp-server)
    Generate(generate::GenerateArguments),
    /// Render the job on standard input (for the runner)
    #[command(hide = true)]
    Job,
    /// Copy this program and plugin.yaml to a folder (for the init container)
    Install(install::InstallArguments),
    /// Print a completion script for a shell
    Completions(completions::CompletionsArguments),
}

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    console::report_panics();
    crate::sidecar::use_one_heap();
    if let Some(status) = crate::source::run_as_helper() {
        return status;
    }
    let result = match CommandLine::parse().command {
        Command::Render(arguments) => render::run(*arguments),
        Command::Rbac(arguments) => rbac::run(*arguments),
        Command::Status(arguments) => status::run(arguments),
        Command::Migrate(arguments) => migrate::run(*arguments),
        Command::Diff(arguments) => diff::run(*arguments),
        Command::Rotate(arguments) => rotate::run(*arguments),
        Command::Doctor(arguments) => doctor::run(arguments),
        Command::Broker(arguments) => broker::run(*arguments),
        Command::Runner(arguments) => runner::run(*arguments),
        Command::Generate(arguments) => generate::run(arguments),
        Command::Job => generate::run_job(),
        Command::Install(arguments) => install::run(arguments),
        Command::Completions(arguments) => completions::run(arguments, CommandLine::command()),
    };
    result.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
