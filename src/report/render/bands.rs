//! Splits a table that is too wide for a terminal into bands of columns, so that no number is broken over two lines.

use super::Table;

/// What a column and a table take beyond their text.
const PADDING: usize = 2;
/// A longer word of a name may be broken, rather than take the room of several numbers.
const LONGEST_KEPT_WORD: usize = 16;

fn longest<'a>(texts: impl Iterator<Item = &'a str>) -> usize {
    texts.map(|text| text.chars().count()).max().unwrap_or(0)
}

impl Table {
    fn cells(&self, column: usize) -> impl Iterator<Item = &str> {
        self.rows.iter().filter_map(move |row| row.get(column)).map(|cell| cell.text.as_str())
    }

    /// The least width at which a column's numbers and words stay whole.
    fn unbreakable_width(&self, column: usize) -> usize {
        let words = longest(self.cells(column).chain([&*self.header[column]]).flat_map(|text| text.split(' ')));
        let numbers = if self.is_numeric(column) { longest(self.cells(column)) } else { 0 };
        words.min(LONGEST_KEPT_WORD).max(numbers)
    }

    /// The columns of each band. All begin with those before the first number, which say what a row is.
    pub(super) fn bands(&self, width: usize) -> Vec<Vec<usize>> {
        let columns = 0..self.header.len();
        // Wrapping narrows the widest columns first, so none is cut below this if the table fits when all are cut to it.
        let cap = columns.clone().map(|column| self.unbreakable_width(column)).max().unwrap_or(0);
        let need = |column: &usize| longest(self.cells(*column).chain([&*self.header[*column]])).min(cap) + PADDING;
        let fits = |band: &[usize], column| PADDING + band.iter().chain([&column]).map(need).sum::<usize>() <= width;
        let keys = Vec::from_iter(columns.clone().take_while(|column| !self.is_numeric(*column)));
        if keys.is_empty() || !columns.clone().skip(keys.len()).all(|column| fits(&keys, column)) {
            return vec![columns.collect()];
        }
        let (mut bands, mut band) = (Vec::new(), keys.clone());
        for column in columns.skip(keys.len()) {
            if !fits(&band, column) {
                bands.push(std::mem::replace(&mut band, keys.clone()));
            }
            band.push(column);
        }
        bands.push(band);
        bands
    }
}
