//! The geometry of a window that slides over an image, for convolutions and pools alike.

use std::borrow::Cow;
use std::ops::Range;

use ndarray::{ArrayD, ArrayViewD, Axis};

use super::arrays::row_major;
use crate::graph::Node;

/// Along one axis.
#[derive(Clone, Copy)]
pub struct Span {
    pub size: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    pub before: i64,
    pub after: i64,
    /// The number of places at which the window stops.
    pub stops: usize,
}

pub struct Window {
    pub spans: Vec<Span>,
    runs: Vec<Run>,
}

/// Into an image with its padding. The pixel under a tap at a stop is at the sum of their two.
pub struct Offsets {
    /// Channel by channel.
    pub taps: Vec<usize>,
    pub stops: Vec<usize>,
}

/// Neighbouring stops along the last axis at which one tap of the kernel lies inside the image.
struct Run {
    tap: usize,
    stops: Range<usize>,
    first_pixel: usize,
}

impl Span {
    /// With the node's explicit padding, and no stops yet.
    pub fn of(node: &Node, sizes: &[usize], kernel: &[usize], axis: usize) -> Self {
        let setting = |name, index: usize| node.ints(name).and_then(|values| values.get(index).copied());
        let is_padded = node.string("auto_pad").is_none_or(|mode| mode == "NOTSET");
        let pad = |index| setting("pads", index).filter(|_| is_padded).unwrap_or(0);
        Self {
            size: sizes[axis],
            kernel: kernel[axis],
            stride: setting("strides", axis).unwrap_or(1) as usize,
            dilation: setting("dilations", axis).unwrap_or(1) as usize,
            before: pad(axis),
            after: pad(axis + sizes.len()),
            stops: 0,
        }
    }

    /// The kernel's size once dilated.
    pub fn reach(&self) -> usize {
        (self.kernel - 1) * self.dilation + 1
    }

    /// Where the odd one goes depends on `auto_pad`.
    pub fn share_padding(&mut self, total: i64, node: &Node) {
        self.before =
            if node.string("auto_pad") == Some("SAME_UPPER") { total / 2 } else { total - total / 2 };
        self.after = total - self.before;
    }

    fn with_stops(mut self, node: &Node) -> Option<Self> {
        if node.string("auto_pad").is_some_and(|mode| mode.starts_with("SAME")) {
            self.stops = self.size.div_ceil(self.stride);
            let covered = self.stops.saturating_sub(1) * self.stride + self.reach();
            self.share_padding(covered.saturating_sub(self.size) as i64, node);
            return Some(self);
        }
        let (stride, slack) =
            (self.stride as i64, self.size as i64 + self.before + self.after - self.reach() as i64);
        let mut last = slack.div_euclid(stride);
        // No window starts in the padding at the end.
        if node.flag("ceil_mode")
            && last * stride < slack
            && (last + 1) * stride < self.size as i64 + self.before
        {
            last += 1;
        }
        self.stops = (last + 1).try_into().ok()?;
        Some(self)
    }

    /// Where a tap lies at a stop, which may be outside the image.
    pub fn position(&self, stop: usize, tap: usize) -> i64 {
        (stop * self.stride + tap * self.dilation) as i64 - self.before
    }

    /// The stops at which a tap lies inside the image.
    fn stops_inside(&self, tap: usize) -> Range<usize> {
        let first_from = |pixel: i64| {
            ((pixel - self.position(0, tap)).max(0) as usize).div_ceil(self.stride).min(self.stops)
        };
        first_from(0)..first_from(self.size as i64)
    }
}

impl Window {
    pub fn of(node: &Node, sizes: &[usize], kernel: &[usize]) -> Option<Self> {
        if sizes.len() != kernel.len() {
            return None;
        }
        let spans = (0..sizes.len()).map(|axis| Span::of(node, sizes, kernel, axis).with_stops(node));
        Self::new(spans.collect::<Option<_>>()?)
    }

    pub fn new(spans: Vec<Span>) -> Option<Self> {
        let (last, outer) = spans.split_last()?;
        // The tap, the stop and the pixel of each row, in row-major order over the outer axes.
        let mut rows = vec![(0, 0, 0)];
        for span in outer {
            let within = |(tap, stop, pixel): (usize, usize, usize)| {
                let pairs =
                    (0..span.kernel).flat_map(|tap| span.stops_inside(tap).map(move |stop| (tap, stop)));
                pairs.map(move |(own_tap, own_stop)| {
                    let own_pixel = span.position(own_stop, own_tap) as usize;
                    (tap * span.kernel + own_tap, stop * span.stops + own_stop, pixel * span.size + own_pixel)
                })
            };
            rows = rows.into_iter().flat_map(within).collect();
        }
        let mut runs = vec![];
        for (tap, stop, pixel) in rows {
            for (own_tap, inside) in (0..last.kernel).map(|tap| (tap, last.stops_inside(tap))) {
                runs.extend((!inside.is_empty()).then(|| Run {
                    tap: tap * last.kernel + own_tap,
                    stops: stop * last.stops + inside.start..stop * last.stops + inside.end,
                    first_pixel: pixel * last.size + last.position(inside.start, own_tap) as usize,
                }));
            }
        }
        Some(Self { spans, runs })
    }

    pub fn pixels(&self) -> usize {
        self.spans.iter().map(|span| span.size).product()
    }

    pub fn taps(&self) -> usize {
        self.spans.iter().map(|span| span.kernel).product()
    }

    pub fn stops(&self) -> usize {
        self.spans.iter().map(|span| span.stops).product()
    }

    pub fn result_shape(&self, batch: usize, channels: usize) -> Vec<usize> {
        [batch, channels].into_iter().chain(self.spans.iter().map(|span| span.stops)).collect()
    }

    /// The channels of an image with their padding, and where the window's pixels are in that.
    pub fn unfold<'a, T: Copy + Default>(&self, image: &'a [T]) -> Option<(Cow<'a, [T]>, Offsets)> {
        let channels = image.len() / self.pixels();
        let (mut taps, mut stops): (Vec<_>, _) = ((0..channels).collect(), vec![0]);
        let (mut sizes, mut padded_sizes) = (vec![channels], vec![channels]);
        for span in &self.spans {
            let before = usize::try_from(span.before).ok()?;
            let size = (before + span.size).max((span.stops - 1) * span.stride + span.reach());
            let within = |outer: Vec<usize>, count: usize, step: usize| {
                outer
                    .into_iter()
                    .flat_map(|outer| (0..count).map(move |at| outer * size + at * step))
                    .collect()
            };
            (taps, stops) =
                (within(taps, span.kernel, span.dilation), within(stops, span.stops, span.stride));
            sizes.push(span.size);
            padded_sizes.push(size);
        }
        if sizes == padded_sizes {
            return Some((image.into(), Offsets { taps, stops }));
        }
        let mut padded = ArrayD::default(padded_sizes);
        let mut inside = padded.view_mut();
        for (axis, span) in self.spans.iter().enumerate() {
            inside.slice_axis_inplace(
                Axis(axis + 1),
                (span.before as usize..span.before as usize + span.size).into(),
            );
        }
        inside.assign(&ArrayViewD::from_shape(sizes, image).ok()?);
        Some((row_major(padded).into(), Offsets { taps, stops }))
    }

    /// Visits each tap at each stop with the pixel under it, but none in the padding. The taps of one stop
    /// come in their order.
    pub fn for_each(&self, mut visit: impl FnMut(usize, usize, usize)) {
        let stride = self.spans[self.spans.len() - 1].stride;
        for run in &self.runs {
            for (step, stop) in run.stops.clone().enumerate() {
                visit(run.tap, stop, run.first_pixel + step * stride);
            }
        }
    }

    /// The same for one channel and a result at each stop, in a form that compiles to vector instructions.
    pub fn gather<T: Copy, R>(&self, image: &[T], results: &mut [R], visit: impl Fn(usize, &mut R, T)) {
        let stride = self.spans[self.spans.len() - 1].stride;
        for run in &self.runs {
            let (results, pixels) = (&mut results[run.stops.clone()], &image[run.first_pixel..]);
            let visit = |(result, &pixel)| visit(run.tap, result, pixel);
            match stride {
                1 => results.iter_mut().zip(pixels).for_each(visit),
                2 if pixels.len() >= 2 * results.len() => results
                    .iter_mut()
                    .zip(pixels.as_chunks().0.iter().map(|[first, _]| first))
                    .for_each(visit),
                _ => results.iter_mut().zip(pixels.iter().step_by(stride)).for_each(visit),
            }
        }
    }
}
