PRICES = {"tea": 4.35, "mug": 12.10, "spoon": 0.70}


def price_of(item: str) -> float:
    return PRICES[item]
