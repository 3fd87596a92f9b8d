//! Repeats the GPU's training on the host, over all ranks' samples at once, and compares the
//! results.

use super::model::{INPUT_FACTOR, INPUT_OFFSET, LAYERS, MOMENTUM, STEPS, Shape};

/// The largest accepted error, as a fraction of an array's root mean square. Rounding causes about
/// a hundredth of this, while a missing rank or a stale bucket causes hundreds of times as much.
const TOLERANCE: f32 = 1e-3;

pub struct Layer {
    pub weights: Vec<f32>,
    /// The gradient of the last step.
    pub gradient: Vec<f32>,
    /// The momentum buffer. Every step's gradient contributes to it, so checking it checks them
    /// all.
    pub velocity: Vec<f32>,
}

pub fn train(shape: Shape, ranks: u32) -> Vec<Layer> {
    let zeros = || vec![0.0; shape.width * shape.width];
    let mut layers: Vec<Layer> = (0..LAYERS)
        .map(|layer| Layer {
            weights: shape.initial_weights(layer),
            gradient: zeros(),
            velocity: zeros(),
        })
        .collect();
    let rate = shape.rate(ranks);
    for step in 0..STEPS {
        let raw = (0..ranks).flat_map(|rank| shape.raw_input(rank, step));
        let activations = forward(
            &layers,
            raw.map(|value| value * INPUT_FACTOR + INPUT_OFFSET).collect(),
            shape.width,
        );
        backward(&mut layers, &activations, shape.width);
        for layer in &mut layers {
            for ((weight, velocity), gradient) in
                layer.weights.iter_mut().zip(&mut layer.velocity).zip(&layer.gradient)
            {
                *velocity = *velocity * MOMENTUM + gradient;
                *weight -= rate * *velocity;
            }
        }
    }
    layers
}

/// Runs the forward pass. Returns the input and then each layer's output, with one sample in each
/// row.
fn forward(layers: &[Layer], input: Vec<f32>, width: usize) -> Vec<Vec<f32>> {
    let mut activations = vec![input];
    for (index, layer) in layers.iter().enumerate() {
        let mut output = vec![0.0; activations[index].len()];
        for (unit, row) in layer.weights.chunks(width).enumerate() {
            for (sample, values) in activations[index].chunks(width).enumerate() {
                let sum = dot(row, values);
                output[sample * width + unit] =
                    if index + 1 < layers.len() { sum / (1.0 + sum.abs()) } else { sum };
            }
        }
        activations.push(output);
    }
    activations
}

/// Sets each gradient to that of half the summed squared output.
fn backward(layers: &mut [Layer], activations: &[Vec<f32>], width: usize) {
    let mut delta = activations[layers.len()].clone();
    for (index, layer) in layers.iter_mut().enumerate().rev() {
        let input = &activations[index];
        let mut below = vec![0.0; if index > 0 { input.len() } else { 0 }];
        layer.gradient.fill(0.0);
        for (unit, (gradient, row)) in
            layer.gradient.chunks_mut(width).zip(layer.weights.chunks(width)).enumerate()
        {
            let deltas = delta.iter().skip(unit).step_by(width);
            input
                .chunks(width)
                .zip(deltas.clone())
                .for_each(|(values, &delta)| add_scaled(gradient, delta, values));
            below
                .chunks_mut(width)
                .zip(deltas)
                .for_each(|(sums, &delta)| add_scaled(sums, delta, row));
        }
        delta = below
            .iter()
            .zip(input)
            .map(|(sum, output)| sum * (1.0 - output.abs()).powi(2))
            .collect();
    }
}

/// The dot product. It uses 16 partial sums, which the compiler can turn into vector instructions.
fn dot(left: &[f32], right: &[f32]) -> f32 {
    let ((left, left_rest), (right, right_rest)) =
        (left.as_chunks::<16>(), right.as_chunks::<16>());
    let mut lanes = [0.0; 16];
    for (left, right) in left.iter().zip(right) {
        (0..16).for_each(|lane| lanes[lane] += left[lane] * right[lane]);
    }
    lanes.iter().sum::<f32>()
        + left_rest.iter().zip(right_rest).map(|(left, right)| left * right).sum::<f32>()
}

fn add_scaled(sums: &mut [f32], factor: f32, terms: &[f32]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}

/// Returns the largest error as a fraction of the root mean square, or describes the first element
/// that exceeds the tolerance.
pub fn compare(found: &[f32], expected: &[f32]) -> Result<f32, String> {
    let squares: f64 = expected.iter().map(|&value| f64::from(value).powi(2)).sum();
    let scale = (squares / expected.len() as f64).sqrt() as f32;
    found.iter().zip(expected).enumerate().try_fold(
        0.0,
        |worst: f32, (index, (found, expected))| {
            let error = (found - expected).abs() / scale;
            // The comparison is this way round so that a NaN fails.
            if error <= TOLERANCE {
                Ok(worst.max(error))
            } else {
                Err(format!("element {index} is {found}, and should be {expected}"))
            }
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHAPE: Shape = Shape { width: 20, bucket_bytes: 1 };

    #[test]
    fn the_gradient_is_the_slope_of_the_loss() {
        let mut layers = train(SHAPE, 1);
        let input: Vec<f32> =
            SHAPE.raw_input(0, 0)[..40].iter().map(|value| value / 255.0).collect();
        let loss = |layers: &[Layer]| {
            forward(layers, input.clone(), 20)[LAYERS].iter().map(|y| y * y / 2.0).sum::<f32>()
        };
        let activations = forward(&layers, input.clone(), 20);
        backward(&mut layers, &activations, 20);
        for (layer, weight) in [(0, 3), (0, 257), (1, 44), (1, 399)] {
            let mut nudged = |by: f32| {
                layers[layer].weights[weight] += by;
                loss(&layers)
            };
            let slope = (nudged(0.005) - nudged(-0.01)) / 0.01;
            nudged(0.005);
            assert!(
                (slope - layers[layer].gradient[weight]).abs() < 2e-3,
                "layer {layer}, weight {weight}: {slope}"
            );
        }
    }

    #[test]
    fn rounding_passes_but_a_missing_rank_or_a_nan_does_not() {
        let right = &train(SHAPE, 4)[0].gradient;
        let rounded: Vec<f32> = right.iter().map(|value| value * 1.000_001).collect();
        assert!(compare(&rounded, right).unwrap() < TOLERANCE / 10.0);
        assert!(compare(&train(SHAPE, 3)[0].gradient, right).is_err());
        assert!(compare(&[f32::NAN], &[1.0]).is_err());
        assert!(compare(&[0.0], &[0.0]).is_err(), "a reference of zeros proves nothing");
    }
}
