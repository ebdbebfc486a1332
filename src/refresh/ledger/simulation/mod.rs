//! The simulation runs random histories of a cluster, an Argo CD and several replicas, each with a real ledger.
//!
//! All that the ledger talks to is modelled with the faults that the real thing has. Whatever happens, once things have
//! calmed down Argo CD must have cached what a render would give now, and once the Applications are gone nothing may be
//! left. A failure names its seed, and `SEED=n` runs that history alone and prints it. `HISTORIES=n` runs more.

mod argo;
mod replica;
mod world;

use std::time::Duration;

use world::{APPLICATIONS, OBJECTS, World};

const HISTORIES: u64 = 2_000;
const INCIDENTS: usize = 30;

#[test]
fn the_cache_ends_current_and_nothing_leaks() {
    let seed = std::env::var("SEED").ok().map(|seed| seed.parse().unwrap());
    let histories = std::env::var("HISTORIES").map_or(HISTORIES, |count| count.parse().unwrap());
    let seeds = seed.map_or(1..=histories, |seed| seed..=seed);
    let is_traced = seed.is_some();
    let failures: Vec<_> =
        seeds.filter_map(|seed| Some(format!("seed {seed}: {}", run_history(seed, is_traced).err()?))).collect();
    assert!(
        failures.is_empty(),
        "{} histories went wrong:\n{}",
        failures.len(),
        failures[..failures.len().min(10)].join("\n")
    );
}

fn run_history(seed: u64, is_traced: bool) -> Result<(), String> {
    let mut world = World::new(seed, is_traced);
    for _ in 0..INCIDENTS {
        incident(&mut world);
        let longest = [5, 100, 1_000, 10_000][world.pick(4)];
        let pause = world.delay(longest);
        world.run_for(pause);
    }

    world.heal();
    world.run_for(Duration::from_secs(400));
    (0..APPLICATIONS).try_for_each(|application| world.check_current(application))?;
    let refreshes = world.refreshes;
    world.run_for(Duration::from_secs(400));
    if world.refreshes != refreshes {
        return Err("it refreshes though nothing changes".to_owned());
    }

    (0..APPLICATIONS).for_each(|application| world.delete(application));
    world.run_for(Duration::from_secs(100));
    world.check_nothing_is_left()
}

fn incident(world: &mut World) {
    let application = world.pick(APPLICATIONS);
    let object = world.pick(OBJECTS);
    let replica = world.pick(2);
    match world.pick(26) {
        0..=4 => world.change_value(object),
        5 => world.define_kind(application),
        6..=7 => world.change_unread_field(object),
        8..=9 => world.create_or_delete(object),
        10 => world.grant_or_revoke(),
        11..=12 => world.commit(application),
        13 => world.go_to_earlier_revision(application),
        14..=15 => world.preview(application),
        16 => world.move_elsewhere(application),
        17 => world.delete(application),
        18 => world.create(application),
        19 => world.request_refresh(application),
        20 => world.crash(replica),
        21 => world.stop(replica),
        22 => world.disconnect(replica),
        23 => world.rename_source(application),
        24 => world.preview_head(application),
        _ => world.pause_or_resume(),
    }
}
