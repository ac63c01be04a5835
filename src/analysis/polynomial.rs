//! Polynomials with integer coefficients, in a normal form so that equal ones compare equal.

use std::collections::BTreeMap;

/// A product of variables, sorted. The empty product is 1.
pub type Monomial<V> = Vec<V>;

/// No coefficient is zero. Operations give `None` where a coefficient would overflow.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Polynomial<V>(BTreeMap<Monomial<V>, i128>);

impl<V: Clone + Ord> Polynomial<V> {
    pub fn term(monomial: Monomial<V>, coefficient: i128) -> Self {
        Self((coefficient != 0).then_some((monomial, coefficient)).into_iter().collect())
    }

    pub fn constant(value: i128) -> Self {
        Self::term(vec![], value)
    }

    pub fn terms(&self) -> impl Iterator<Item = (&Monomial<V>, i128)> {
        self.0.iter().map(|(monomial, &coefficient)| (monomial, coefficient))
    }

    pub fn variables(&self) -> impl Iterator<Item = &V> {
        self.0.keys().flatten()
    }

    /// The variable, if that is all there is.
    pub fn as_variable(&self) -> Option<&V> {
        match self.terms().collect::<Vec<_>>()[..] {
            [(monomial, 1)] if monomial.len() == 1 => monomial.first(),
            _ => None,
        }
    }

    pub fn add(mut self, other: &Self) -> Option<Self> {
        other.terms().try_for_each(|(monomial, coefficient)| self.add_term(monomial.clone(), coefficient))?;
        Some(self)
    }

    pub fn mul(&self, other: &Self) -> Option<Self> {
        let mut product = Self::constant(0);
        for ((left, a), (right, b)) in
            self.terms().flat_map(|left| other.terms().map(move |right| (left, right)))
        {
            let mut monomial = [&left[..], right].concat();
            monomial.sort();
            product.add_term(monomial, a.checked_mul(b)?)?;
        }
        Some(product)
    }

    /// The quotient, if long division leaves nothing over.
    pub fn divide_exactly(&self, divisor: &Self) -> Option<Self> {
        let (factors, factor) = divisor.leading_term()?;
        let (mut rest, mut quotient) = (self.clone(), Self::constant(0));
        while let Some((monomial, coefficient)) = rest.leading_term() {
            let mut monomial = monomial.clone();
            for variable in factors {
                monomial.remove(monomial.binary_search(variable).ok()?);
            }
            let share = coefficient.checked_div(factor).filter(|share| share * factor == coefficient)?;
            rest = rest.add(&divisor.mul(&Self::term(monomial.clone(), share.checked_neg()?))?)?;
            quotient.add_term(monomial, share)?;
        }
        Some(quotient)
    }

    /// Splits into `whole * divisor + rest`, where `rest` has coefficients below the divisor.
    pub fn split(&self, divisor: i128) -> (Self, Self) {
        let part = |f: fn(i128, i128) -> i128| {
            Self(self.terms().map(|(m, c)| (m.clone(), f(c, divisor))).filter(|&(_, c)| c != 0).collect())
        };
        (part(i128::div_euclid), part(i128::rem_euclid))
    }

    fn leading_term(&self) -> Option<(&Monomial<V>, i128)> {
        self.terms().max_by_key(|&(monomial, _)| (monomial.len(), monomial))
    }

    fn add_term(&mut self, monomial: Monomial<V>, coefficient: i128) -> Option<()> {
        match self.0.remove(&monomial).unwrap_or(0).checked_add(coefficient)? {
            0 => None,
            sum => self.0.insert(monomial, sum),
        };
        Some(())
    }
}
