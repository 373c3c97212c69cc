//! The use of a run's sites, as tables and a drawing.

use super::{
    measure::{site::LevelUse, site_map::SiteMap, stats::round},
    render::{Block, Document, Table, Text, number},
};

fn percent(share: Option<f64>) -> Text {
    share.map_or(number(None), |share| format!("{}%", round(share * 100.0)).into())
}

fn levels(levels: &[LevelUse]) -> Table {
    let rows = levels.iter().map(|it| {
        let [mean, max] = [it.spread.map(|it| it.mean), it.spread.map(|it| it.max)].map(number);
        [(&it.flavor).into(), (&it.level).into(), number(Some(it.domains)), percent(it.occupied), mean, max]
    });
    Table::new(["flavor", "level", "domains", "occupied", "mean spread", "max spread"], rows)
}

fn resources(levels: &[LevelUse]) -> Table {
    let rows = levels.iter().flat_map(|level| {
        level.resources.iter().map(|it| {
            let [all, occupied, fragmentation] = [it.mean_use, it.occupied_use, it.fragmentation].map(percent);
            [(&level.flavor).into(), (&level.level).into(), (&it.resource).into(), all, occupied, fragmentation]
        })
    });
    Table::new(["flavor", "level", "resource", "use", "use where occupied", "fragmentation"], rows)
}

pub fn document<'a>(used: &[LevelUse], map: &'a SiteMap, is_full: bool) -> Document<'a> {
    let mut document = levels(used).section("Topology", usize::MAX);
    document.extend(Some(resources(used)).filter(|table| is_full && !table.rows.is_empty()).map(Block::Table));
    document.extend((!document.is_empty() && !map.is_empty()).then_some(Block::Site(map)));
    document
}
