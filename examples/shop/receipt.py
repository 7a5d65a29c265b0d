from catalog import price_of


def receipt(basket: dict[str, int]) -> str:
    total = sum(price_of(item) * count for item, count in basket.items())
    return f"Total: {total:.2f} EUR"
