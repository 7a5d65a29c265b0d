import unittest

from catalog import price_of
from receipt import receipt


class ShopTest(unittest.TestCase):
    def test_price(self) -> None:
        self.assertEqual(price_of("tea"), 4.35)

    def test_receipt(self) -> None:
        self.assertEqual(receipt({"tea": 2, "spoon": 3}), "Total: 10.80 EUR")
