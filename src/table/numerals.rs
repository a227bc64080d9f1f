//! Numbers and dates that arrive as text, as when a CSV file marks its missing values with "NA".

const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

/// The number that `text` spells, or one that grows with its date or time, or NaN.
pub fn parse(text: &str) -> f64 {
    number(text).or_else(|| instant(text)).unwrap_or(f64::NAN)
}

/// It may be padded, or be written as "<0.5", "$1,200", "12%" or "3,7".
fn number(text: &str) -> Option<f64> {
    let bare = text.trim_start_matches([' ', '<', '>', '=', '$', '€', '£']).trim_end_matches([' ', '%']);
    let Some((_, last)) = bare.rsplit_once(',') else { return bare.parse().ok() };
    let is_thousands = last.contains('.') || (last.len() == 3 && !bare.trim_start_matches('-').starts_with('0'));
    let plain = if is_thousands { bare.replace(',', "") } else { bare.replace('.', "").replace(',', ".") };
    plain.parse().ok()
}

/// Seconds, as if every month had 31 days. In 1/3/2026 either may be the month, so it counts as 1 January.
pub fn instant(text: &str) -> Option<f64> {
    let fields = text.split(['-', '/', '.', ',', ' ', ':', 'T', 'Z', '+']).filter(|field| !field.is_empty());
    let mut fields = fields.chain(std::iter::repeat(""));
    let month = |name: &str| {
        Some(
            MONTHS.iter().position(|month| name.get(..3).is_some_and(|start| start.eq_ignore_ascii_case(month)))?
                as u32
                + 1,
        )
    };
    let mut date = [0; 3];
    if text.find(':').is_none_or(|colon| colon > 2) {
        let [a, b, c] = [fields.next()?, fields.next()?, fields.next()?];
        let whole = |field: &str| field.parse::<u32>().ok();
        date = match (month(a), month(b)) {
            (_, named) if a.len() == 4 && whole(a).is_some() => [whole(a)?, named.or(whole(b))?, whole(c)?],
            _ if c.len() != 4 => return None,
            (Some(month), _) => [whole(c)?, month, whole(b)?],
            (_, Some(month)) => [whole(c)?, month, whole(a)?],
            _ if text.contains('/') => [whole(a).and(whole(b)).and(whole(c))?, 1, 1],
            _ => [whole(c)?, whole(b)?, whole(a)?],
        };
    }
    let clock = [(); 3].map(|_| fields.next().and_then(|field| field.parse::<u32>().ok()));
    let parts = date.into_iter().chain(clock.map(Option::unwrap_or_default)).zip([0.0, 12.0, 31.0, 24.0, 60.0, 60.0]);
    (date != [0; 3] || clock[1].is_some()).then(|| parts.fold(0.0, |sum, (part, base)| sum * base + f64::from(part)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_as_people_write_them() {
        let texts = ["-1.5e2", " 007 ", "<0.5", "$1,200.50", "1,200", "12%", "3,7", "0,125", "1.200,5"];
        assert_eq!(texts.map(parse), [-150.0, 7.0, 0.5, 1200.5, 1200.0, 12.0, 3.7, 0.125, 1200.5]);
        assert!(["NA", "", ".", "E11.9", "a,b", "1.2.3", "a:b", "May"].map(parse).iter().all(|value| value.is_nan()));
    }

    #[test]
    fn dates_and_times_keep_their_order() {
        let same = ["2026-03-01", "2026/3/1", "01.03.2026", "1 Mar 2026", "March 1, 2026", "2026-03-01T00:00:00Z"];
        assert_eq!(same.map(parse), [parse(same[0]); 6]);
        let rising = ["9:05", "10:00:01", "2025-12-31", "12/31/2026", "2026-01-01 08:00", "2026-01-02", "2026-02-01"];
        assert!(rising.map(parse).is_sorted_by(|a, b| a < b));
    }
}
