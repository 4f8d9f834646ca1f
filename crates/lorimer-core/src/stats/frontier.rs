//! The Pareto frontier of score and cost.

/// One candidate's score and cost.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub score: f64,
    pub cost: f64,
}

/// The indices of the points that no other point beats on one measure and at least equals on the other,
/// highest score first.
pub fn frontier(points: &[Point]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..points.len()).collect();
    order.sort_by(|&a, &b| {
        points[b].score.total_cmp(&points[a].score).then(points[a].cost.total_cmp(&points[b].cost))
    });
    let mut last: Option<Point> = None;
    order.retain(|&index| {
        let point = points[index];
        let stays = last.is_none_or(|last| point.cost < last.cost || point == last);
        if stays {
            last = Some(point);
        }
        stays
    });
    order
}
