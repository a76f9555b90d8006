from .base import Framework

FRAMEWORK = Framework(
    title="an XGBoost",
    kind="XGBoostJob",
    aliases=("xgboost", "xgboostjob", "xgb"),
    example='--workers 4 --cpu 8 --localization train.py "python3 train.py"',
)
