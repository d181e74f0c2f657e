import sys

from pkg.calculator import Calculator
from pkg.render import format_json_output


def main() -> int:
    expression = " ".join(sys.argv[1:])
    try:
        result = Calculator().evaluate(expression)
    except (ValueError, ZeroDivisionError) as error:
        print(f"Error: {error}")
        return 1
    if result is None:
        print("Calculator App")
        print('Usage: python main.py "<expression>"')
        print('Example: python main.py "3 + 5"')
    else:
        print(format_json_output(expression, result))
    return 0


if __name__ == "__main__":
    sys.exit(main())
