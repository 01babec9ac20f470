//! Speeds as an SVG picture: a bar for each kernel, up or down from the peer's speed on a logarithmic scale.

use super::table::geometric_mean;

const LEFT: f64 = 56.0;
const TOP: f64 = 64.0;
const HEIGHT: f64 = 220.0;
const NAMES: f64 = 100.0;
const BAR: f64 = 20.0;
/// Room for a group's heading.
const NARROWEST: f64 = 240.0;

pub fn draw(title: &str, groups: &[(&str, Vec<(&str, f64)>)]) -> String {
    let doublings = || groups.iter().flat_map(|(_, speeds)| speeds).map(|(_, speed)| speed.log2());
    let (low, high) = (doublings().fold(-1.0, f64::min).floor(), doublings().fold(1.0, f64::max).ceil());
    let y = |speed: f64| TOP + HEIGHT * (high - speed.log2()) / (high - low);

    let (mut bars, mut left) = (String::new(), LEFT);
    for (heading, speeds) in groups {
        let Some(mean) = geometric_mean(speeds.iter().map(|it| it.1)) else { continue };
        let mut speeds = speeds.clone();
        speeds.sort_by(|a, b| b.1.total_cmp(&a.1));
        bars += &format!("<text x='{left}' y='50'>{heading}: geometric mean {mean:.2}x</text>\n");
        for (index, &(name, speed)) in speeds.iter().enumerate() {
            let (x, top, height) = (left + BAR * index as f64, y(speed.max(1.0)), (y(speed) - y(1.0)).abs().max(1.0));
            let colour = if speed >= 1.0 { "#2a7ab0" } else { "#d9822b" };
            bars += &format!(
                "<rect x='{x}' y='{top:.1}' width='16' height='{height:.1}' fill='{colour}'>\
                 <title>{name}: {speed:.2}x</title></rect>\n\
                 <text transform='translate({} {}) rotate(-60)' text-anchor='end'>{name}</text>\n",
                x + 12.0,
                TOP + HEIGHT + 8.0
            );
        }
        left += (BAR * speeds.len() as f64).max(NARROWEST) + BAR;
    }

    let (width, height) = (left.max(2.0 * NARROWEST + LEFT), TOP + HEIGHT + NAMES);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' viewBox='0 0 {width} {height}' \
         font-family='sans-serif' font-size='12' fill='#24292f'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='{LEFT}' y='24' font-size='15' font-weight='bold'>{title}</text>\n"
    );
    for speed in (low as i32..=high as i32).map(|doublings| 2f64.powi(doublings)) {
        let (y, colour) = (y(speed), if speed == 1.0 { "#24292f" } else { "#d8dee4" });
        svg += &format!(
            "<path d='M{} {y:.1}H{}' stroke='{colour}'/><text x='{}' y='{:.1}' text-anchor='end'>{speed}x</text>\n",
            LEFT - 4.0,
            left - BAR,
            LEFT - 8.0,
            y + 4.0
        );
    }
    svg + &bars + "</svg>\n"
}
