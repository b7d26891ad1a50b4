/** The price in cents, after a discount in percent. */
exports.discounted = (cents, percent) => Math.round(cents - percent / 100);
