//! Lays the rows of `status` out for a terminal.

use std::fmt::Write;

use jiff::Timestamp;

use super::row::{Row, RowRead, RowState};

const HEADINGS: [&str; 7] = ["APPLICATION", "STATE", "READS", "LAST REFRESH", "WHY", "EXPIRES", "ERROR"];
/// One long reason must not push the errors of all rows off the screen. `-o json` has it whole.
const LONGEST_REASON: usize = 48;

/// Spells the reads out if `names_reads` is set, and otherwise counts them.
pub fn layout(rows: &[Row], names_reads: bool, now: Timestamp) -> String {
    let mut lines = vec![HEADINGS.map(str::to_owned)];
    lines.extend(rows.iter().map(|row| cells(row, names_reads, now)));
    let widths: [usize; 7] =
        std::array::from_fn(|column| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0));
    let mut table = String::new();
    for line in lines {
        let mut text = String::new();
        for (cell, width) in line.iter().zip(widths) {
            let padding = " ".repeat(width - cell.chars().count());
            let _ = write!(text, "{cell}{padding}   ");
        }
        // Some of this text is a tenant's, and it goes to an administrator's terminal.
        let _ = writeln!(table, "{}", text.trim_end().replace(char::is_control, " "));
    }
    table
}

fn cells(row: &Row, names_reads: bool, now: Timestamp) -> [String; 7] {
    let state = match row.state {
        RowState::Recorded(state) => format!("{state:?}"),
        state => format!("{state:?}"),
    };
    let reads = if names_reads {
        row.reads.iter().map(describe).collect::<Vec<_>>().join(", ")
    } else {
        (row.reads.len() + row.withheld_reads).to_string()
    };
    let refresh = row.last_refresh.as_ref();
    let cells = [
        Some(row.label.clone()),
        Some(state),
        Some(reads),
        refresh.map(|refresh| relative(refresh.time.min(now), now)),
        refresh.and_then(|refresh| refresh.note.as_deref()).map(first_sentence),
        row.expires_at.map(|expiry| relative(expiry, now)),
        row.error.as_deref().and_then(|error| error.lines().next()).map(str::to_owned),
    ];
    cells.map(|cell| cell.unwrap_or_else(|| "-".to_owned()))
}

fn describe(read: &RowRead) -> String {
    let doubt = if read.uncertain { "perhaps " } else { "" };
    match &read.cluster {
        Some(cluster) => format!("{doubt}{} on {cluster}", read.query),
        None => format!("{doubt}{}", read.query),
    }
}

fn first_sentence(note: &str) -> String {
    let text = note.split_once(". ").map_or(note, |(first, _)| first);
    if text.chars().count() <= LONGEST_REASON {
        return text.to_owned();
    }
    text.chars().take(LONGEST_REASON - 1).chain(['…']).collect()
}

/// Gives `5m ago` or `in 41d`, in the largest unit of which there are at least two.
fn relative(time: Timestamp, now: Timestamp) -> String {
    let seconds = time.duration_since(now).as_secs().unsigned_abs();
    let units = [(86_400, "d"), (3600, "h"), (60, "m")];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= 2 * length).unwrap_or((1, "s"));
    let count = seconds / length;
    if time > now { format!("in {count}{unit}") } else { format!("{count}{unit} ago") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_told_from_now() {
        let at = |seconds| Timestamp::from_second(seconds).unwrap();
        for (seconds, text) in [(0, "0s ago"), (-119, "119s ago"), (-7199, "119m ago"), (86_400 * 41 + 5, "in 41d")] {
            assert_eq!(relative(at(seconds), at(0)), text);
        }
    }
}
