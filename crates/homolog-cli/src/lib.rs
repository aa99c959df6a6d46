//! The `homolog` command: arguments in, tables out. It is a library so that the wheel can ship it.

mod answer;
mod arguments;
mod classify;
mod collections;
mod flags;
mod groups;
mod landmarks;
mod output;
mod photos;
mod train;
mod training;
mod verbs;

use std::ffi::OsString;
use std::io::Write;

use clap::{CommandFactory, Parser};
use homolog::{Control, Placement};
use indicatif::{ProgressBar, ProgressStyle};

use arguments::{Arguments, Command};
use verbs::Verb;

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Runs the command and returns its exit status: 0 for an answer, 1 for a failure, 2 for wrong usage.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    // If standard error is closed, nobody is left to tell.
    let tell = |message: String| drop(writeln!(std::io::stderr(), "{message}"));
    match parse(arguments).map(|arguments| execute(&arguments)) {
        Ok(Ok(summary)) => {
            if !summary.is_empty() {
                tell(summary);
            }
            0
        }
        Ok(Err(failure)) => {
            tell(format!("error: {failure}"));
            1
        }
        Err(usage) => {
            drop(usage.print());
            if usage.use_stderr() { 2 } else { 0 }
        }
    }
}

/// Runs `work` with a bar that follows its progress, if `shown` and standard error is a terminal.
pub fn with_progress_bar<T>(control: Control, shown: bool, work: impl FnOnce(&Control) -> T) -> T {
    let style = ProgressStyle::with_template("{msg:12} {bar:30} {elapsed}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = if shown { ProgressBar::new(1000).with_style(style) } else { ProgressBar::hidden() };
    let follower = bar.clone();
    output::show(Some(bar.clone()).filter(|bar| !bar.is_hidden()));
    let result = work(&control.on_progress(move |stage, share| {
        follower.set_message(stage.to_owned());
        follower.set_position((1000.0 * share) as u64);
    }));
    output::show(None);
    result
}

fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Arguments, clap::Error> {
    let arguments = Arguments::try_parse_from(arguments)?;
    let Arguments { command, common } = &arguments;
    let writes_file =
        matches!(command, Command::Train(_) | Command::Query(collections::Query::Index(_)));
    let message = match command {
        _ if writes_file && common.output.is_none() => "this verb needs -o FILE to write to\n",
        Command::Verb(Verb::MatchImages(verb))
            if verb.right.is_none() && common.truth.is_some() =>
        {
            "a folder takes no --truth\n"
        }
        Command::Verb(_) => return Ok(arguments),
        _ if common.truth.is_some() => "only the verbs that give pairs take --truth\n",
        _ => return Ok(arguments),
    };
    Err(clap::Error::raw(clap::error::ErrorKind::MissingRequiredArgument, message))
}

/// Returns the summary line.
fn execute(Arguments { command, common }: &Arguments) -> Result<String, Failure> {
    common.output.as_deref().map_or(Ok(()), homolog::io::check_destination)?;
    let placement = Placement::open(common.device)?;
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(common.threads.map_or(0, usize::from))
        .build()?;
    let work = |control: &Control| match command {
        Command::Verb(Verb::MatchImages(verb)) if let Some(database) = &verb.folder.colmap => {
            photos::match_folder(verb, database, common, control)
        }
        Command::Verb(verb) => output::deliver(&verbs::answer(verb, common, control)?, common),
        Command::Query(query) => collections::run(query, common, control),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Arguments::command(), "homolog", &mut script);
            output::write(&script, common).map(|()| String::new())
        }
        Command::Predict(verb) => classify::predict(verb, common, control),
        Command::Find(verb) => groups::find(verb, common, control),
        Command::MatchMany(verb) => groups::match_many(verb, common, control),
        Command::Extract(verb) => photos::extract(verb, common, control),
        Command::Train(model) => {
            let output = common.output.clone().unwrap_or_default();
            let (summary, history) = train::train(model, &output, common, control)?;
            if common.json {
                output::print((serde_json::to_string_pretty(&history)? + "\n").as_bytes())?;
            }
            Ok(summary)
        }
    };
    let run = || Ok::<_, homolog::Error>(with_progress_bar(placement.control.clone(), true, work));
    let summary = pool.install(|| placement.guard(run))??;
    let place = placement.caveat().or(placement.name.map(|name| format!("on {name}")));
    Ok(place.map_or(summary.clone(), |place| format!("{summary}; {place}")))
}
